// The demo's own page. `html` escapes every value, so what a customer or the agent wrote stays text.
import { html } from "hono/html";
import { formatDollars, type Order, type Ticket } from "../../graphs/examples/shop.js";
import { createThreadOptions } from "../../graphs/examples/support-desk.js";
import type { ProblemView } from "../common/schemas/common.js";
import type { RequestView } from "../common/schemas/requests.js";
import type { ThreadView } from "../common/schemas/threads.js";
import type { Data, Mail } from "./data.js";

export const MAX_TICKET_LENGTH = 10_000;

export const DEMO_BANNER = `<nav class="demo-bar" aria-label="Demo">This is a demo. Approve a reply, then see it arrive in
<a href="/demo">the demo’s mail and tickets</a>.</nav>`;

const renderLayout = (main: unknown) => html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>Support desk · Countersign demo</title>
  <link rel="icon" href="/demo/icon.svg">
  <link rel="stylesheet" href="/demo/page.css">
  <script type="module" src="/demo/live.js"></script>
</head>
<body>
  <header><h1>Support desk</h1><a href="/demo/chat">Chat as a customer</a><a href="/">Open the inspector</a></header>
  <main>${main}</main>
</body>
</html>`;

export const renderErrorPage = ({ title, detail, remedy }: ProblemView) =>
  renderLayout(html`<section><h2>${title}</h2><p>${detail} ${remedy}</p></section>`);

function renderTicket(ticket: Ticket, { threads, pending }: DeskView) {
  const { id } = createThreadOptions(ticket);
  const reviews = pending
    .filter(({ threadId }) => threadId === id)
    .map(
      (request) =>
        html`<a class="button" href="/requests/${request.id}">Review: ${request.display?.title ?? request.action}</a>`,
    );
  const thread = threads.find((candidate) => candidate.id === id);
  return html`<article>
    <h3>${ticket.subject}</h3>
    <p class="aside">Ticket ${ticket.id}, from ${ticket.email}</p>
    <p class="written">${ticket.body}</p>
    <p class="progress">${reviews} ${thread && html`<a href="/threads/${id}">Thread: ${thread.status}</a>`}</p>
  </article>`;
}

const renderEnvelope = ({ from, to, receivedAt }: Mail) =>
  html`<p class="aside">From ${from} to ${to.join(", ")}, at ${new Date(receivedAt).toLocaleTimeString()}</p>`;

const renderMail = (mail: Mail) =>
  html`<article><h3>${mail.subject}</h3>${renderEnvelope(mail)}<p class="written">${mail.text}</p></article>`;

function renderNotification(mail: Mail) {
  // Only paths on this service become links.
  const parts = mail.text
    .split(/(http:\/\/127\.0\.0\.1:\d+\/requests\/[\da-f-]{36}(?:\?version=\d+)?)/)
    .map((part, index) => (index % 2 ? html`<a href="${part.slice(part.indexOf("/requests"))}">${part}</a>` : part));
  return html`<details id="notice-${mail.receivedAt}">
    <summary>${mail.subject}</summary>${renderEnvelope(mail)}<p class="written">${parts}</p>
  </details>`;
}

const renderTable = (caption: string, headings: string[], rows: (string | number)[][]) => html`<table>
  <caption>${caption}</caption>
  <thead><tr>${headings.map((heading) => html`<th scope="col">${heading}</th>`)}</tr></thead>
  <tbody>${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
</table>`;

const ticketForm = html`<form method="post" action="/demo/tickets">
  <label>From <input name="email" type="email" value="maya@example.com" required></label>
  <label>Subject <input name="subject" maxlength="256" required></label>
  <label>Message <textarea name="body" rows="3" maxlength="${MAX_TICKET_LENGTH}" required></textarea></label>
  <p class="aside">Try “Please refund order 1046”: it is under $20, so only the reply waits for you.</p>
  <button class="button">Send the ticket</button>
</form>`;

/** `live.js` keeps each section that has `data-live` up to date. */
const renderSection = (id: string, title: string, content: unknown, live = true) =>
  html`<section id="${id}" aria-label="${title}" ${live && "data-live"}><h2>${title}</h2>${content}</section>`;

interface DeskView {
  tickets: Ticket[];
  threads: ThreadView[];
  pending: RequestView[];
  mail: Mail[];
  customers: Awaited<ReturnType<Data["listCustomers"]>>;
  orders: Order[];
  /** The real mail server, if one is named. */
  server: string | undefined;
}

export function renderDeskPage(view: DeskView) {
  const { tickets, mail, customers, orders, server } = view;
  const renderList = (cards: unknown[], empty: string) => (cards.length ? cards : html`<p class="empty">${empty}</p>`);
  const replies = renderList(
    mail.filter(({ isNotification: notice }) => !notice).map(renderMail),
    server ? `The agent’s mail goes out through ${server}.` : "Nothing yet. No message leaves until you approve it.",
  );
  const notifications = renderList(
    mail.filter(({ isNotification: notice }) => notice).map(renderNotification),
    "None yet.",
  );
  const tables = [
    renderTable(
      "Customers",
      ["Email", "Address"],
      customers.map(({ email, address }) => [email, address]),
    ),
    renderTable(
      "Orders",
      ["Order", "Customer", "Paid", "Refunded"],
      orders.map(({ id, customer, paid, refunded }) => [id, customer, formatDollars(paid), formatDollars(refunded)]),
    ),
  ];
  const cards = tickets.map((ticket) => renderTicket(ticket, view));
  return renderLayout(html`
    <div>
      ${renderSection("mail", "Mail that the agent sent", replies)}
      ${renderSection("notices", "Notifications to the reviewer", notifications)}
      ${renderSection("shop", "The shop’s tables", tables)}
    </div>
    <div>
      ${renderSection("new", "Write a ticket", ticketForm, false)}
      ${renderSection("tickets", "Tickets", cards)}
    </div>`);
}
