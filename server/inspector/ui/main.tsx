import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { BASE_URL, queryClient } from "./api.js";
import { App } from "./app.js";
import { prefetchInbox } from "./inbox/prefetch.js";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/parts.css";
import "./styles/shell.css";
import "./styles/inbox.css";

// A browser resolves the icon's relative URL again after each navigation.
const icon = document.querySelector("link[rel=icon]") as HTMLLinkElement;
icon.setAttribute("href", icon.href);

prefetchInbox();
createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queryClient}>
    <Router base={BASE_URL.pathname.slice(0, -1)}>
      <App />
    </Router>
  </QueryClientProvider>,
);
