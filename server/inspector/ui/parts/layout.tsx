import type { UseQueryResult } from "@tanstack/react-query";
import { CircleCheck, Info, type LucideIcon, SearchX, TriangleAlert } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import type { ApiError } from "../api.js";
import type { Tone } from "./badges.js";
import { escapeDeceptiveText } from "./reveal.js";
import { Text } from "./text.js";

/** A page's heading. It also sets the document title and takes the focus, as after a page load. */
export function Heading({ children }: { children: string }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${escapeDeceptiveText(children.slice(0, 200))} · Countersign`;
  }, [children]);
  useEffect(() => heading.current?.focus({ preventScroll: true }), []);
  return (
    <h1 ref={heading} tabIndex={-1}>
      <Text>{children}</Text>
    </h1>
  );
}

export function Card(props: { title: string; aside?: ReactNode; className?: string; children: ReactNode }) {
  return (
    <section className={`card ${props.className ?? ""}`} aria-label={props.title}>
      <div className="card-head">
        <h2>{props.title}</h2>
        {props.aside}
      </div>
      {props.children}
    </section>
  );
}

export function Alert({ tone, alert, children }: { tone: Tone; alert?: boolean; children: ReactNode }) {
  const Icon = tone === "good" ? CircleCheck : tone === "info" || tone === "plain" ? Info : TriangleAlert;
  return (
    <div className={`notice ${tone}`} role={alert ? "alert" : undefined}>
      <Icon />
      <div>{children}</div>
    </div>
  );
}

export const ErrorAlert = ({ error }: { error: Pick<ApiError, "message" | "remedy"> | null }) =>
  error && (
    <Alert tone="bad" alert>
      <strong>
        <Text>{error.message}</Text>
      </strong>{" "}
      <Text>{error.remedy}</Text>
    </Alert>
  );

export function EmptyState(props: { icon: LucideIcon; title: string; page?: boolean; children?: ReactNode }) {
  return (
    <div className="empty">
      <span className="tile plain">
        <props.icon />
      </span>
      {props.page ? <Heading>{props.title}</Heading> : <strong>{props.title}</strong>}
      <p>{props.children}</p>
    </div>
  );
}

export const Loading = () => (
  <div className="loading" role="status" aria-label="Loading">
    <span />
    <span />
    <span />
  </div>
);

/** Renders a query's data, error or loading state. Cached data survives a network error, but not a 4xx response. */
export function QueryBoundary<Data>(props: {
  query: Pick<UseQueryResult<Data>, "data" | "error">;
  /** Renders an error as a full page. */
  page?: boolean;
  children: (data: Data) => ReactNode;
}) {
  const { data, error } = props.query;
  if (data !== undefined && !error?.isPermanent) return props.children(data);
  if (!error) return <Loading />;
  if (!props.page) return <ErrorAlert error={error} />;
  const isNotFound = error.status === 404;
  return (
    <EmptyState
      page
      icon={isNotFound ? SearchX : TriangleAlert}
      title={isNotFound ? "Not found" : "This page cannot be shown"}
    >
      {error.message} {error.remedy}
    </EmptyState>
  );
}
