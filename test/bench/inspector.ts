// How long Chromium takes, from an empty cache, to show the inbox, a very large request and a very long thread.
import { Annotation, END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createService } from "countersign/server";
import { chromium } from "playwright-core";
import { build } from "../../scripts/steps.js";
import { createSampleActions, samples } from "../browser/samples.js";
import { createUserDirectory } from "../support/people.js";
import { findChromium } from "../support/programs.js";
import { computeMedian, formatRange, measureMs, openPool, round, sampleInterleaved, withPostgres } from "./measure.js";

const STEPS = 2000;

/** Every tenth step adds a message. LangGraph stores the whole list each time that it changes. */
const chatty = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, step: Annotation }))
  .addNode("talk", ({ step = 0 }) => ({
    step: step + 1,
    ...(step % 10 === 0 && { messages: [{ role: "assistant", content: `This is step ${step}.` }] }),
  }))
  .addEdge(START, "talk")
  .addConditionalEdges("talk", ({ step }) => (step < STEPS ? "talk" : END))
  .compile()
  .withConfig({ recursionLimit: 2 * STEPS });

/** A service with `size` requests, half of them pending: one real one, and copies of its rows. */
async function createSeededService(url: string, size: number) {
  const { pool, schema, close } = openPool(url);
  const { identity, people } = createUserDirectory();
  const options = { graphs: { chatty }, actions: createSampleActions(), identity, mayInspect: () => true };
  const service = await createService({ ...options, database: pool, schema, log: "silent" });
  const { url: base } = await service.listen({ port: 0 });
  async function propose(action, args) {
    const sent = { method: "POST", headers: { authorization: "Bearer bot" }, body: JSON.stringify({ action, args }) };
    return (await fetch(`${base}/v1/requests`, sent)).json();
  }
  await propose("send_email", samples.send_email);
  const buildCopySql = (table, changes) => `
    insert into ${schema}.${table} select copy.* from ${schema}.${table} as one, generate_series(2, ${size}) as n,
      jsonb_populate_record(one, jsonb_build_object(${changes})) as copy;`;
  const id = "'00000000-0000-7000-8000-' || lpad(n::text, 12, '0')";
  const buildAlternateSql = (odd, even) => `case when n % 2 = 1 then ${odd} else ${even} end`;
  await pool.query(`
    ${buildCopySql("threads", `'id', n::text, 'status', ${buildAlternateSql("'waiting'", "'done'")}`)}
    ${buildCopySql("versions", `'request_id', ${id}`)}
    ${buildCopySql("requests", `'id', ${id}, 'thread_id', n::text, 'status', ${buildAlternateSql("'pending'", "'denied'")}`)}
    analyze ${schema}.threads, ${schema}.versions, ${schema}.requests`);
  return { base, propose, service, people, close: () => service.close().then(close) };
}

export default () =>
  withPostgres(async (url) => {
    await build();
    const [small, large] = [await createSeededService(url, 100), await createSeededService(url, 100_000)];
    const text = Array.from({ length: 25_000 }, () => `${crypto.randomUUID()} is `).join("");
    const request = await large.propose("anything", { text });
    const multilingualRequest = await large.propose("anything", { text: "Привет, мир! 漢字とかな。".repeat(25_000) });
    const input = { messages: [{ role: "user", content: "Go on." }] };
    const thread = await large.service.invoke("chatty", input, { as: large.people.bot });
    if (thread.status !== "done") throw new Error(thread.error?.message);
    const browser = await chromium.launch({ executablePath: findChromium() });

    /** Times the page until all of `ready` is painted, and then one thing that a person does there. */
    const visit = (address, ready, act) => async () => {
      const page = await browser.newPage({ extraHTTPHeaders: { authorization: "Bearer ana" } });
      const waitForPaint = async (...selectors) => {
        await page.waitForFunction((all) => all.every((item) => document.querySelector(item)), selectors);
        await page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
      };
      const open = await measureMs(() => page.goto(address).then(() => waitForPaint(...ready)));
      const script = await page.evaluate(() =>
        performance
          .getEntriesByType("resource")
          .reduce((sum, item) => sum + (/\.js$/.test(item.name) ? item.encodedBodySize : 0), 0),
      );
      const response = await measureMs(() => act(page).then(waitForPaint));
      await page.close();
      return { open, response, script };
    };
    const press = (key, result) => (page) => page.keyboard.press(key).then(() => result);
    const inbox = ({ base }) => visit(base, [".rows li:nth-child(50)"], press("j", ".row:focus"));
    const visitRequest = ({ id }) =>
      visit(`${large.base}/requests/${id}`, [".long", ".approve"], press("d", ".bar form"));
    const measurements = await sampleInterleaved(5, {
      "inbox, 100 requests": inbox(small),
      "inbox, 100,000 requests": inbox(large),
      "1 MB argument": visitRequest(request),
      "1 MB in Russian and Japanese": visitRequest(multilingualRequest),
      "2,000-step thread": visit(`${large.base}/threads/${thread.id}`, [".said", ".step", ".node"], (page) =>
        page.click(".step summary").then(() => ".step ins"),
      ),
    });
    await Promise.all([browser.close(), small.close(), large.close()]);

    const row = (visits) => ({
      "opens, ms": round(computeMedian(visits.map(({ open }) => open))),
      range: formatRange(visits.map(({ open }) => open)),
      "answers a key or click, ms": round(computeMedian(visits.map(({ response }) => response))),
      "compressed script, kB": round(visits[0].script / 1000),
    });
    console.log("Medians of 5 interleaved rounds, each with an empty cache.");
    console.table(Object.fromEntries(Object.entries(measurements).map(([name, visits]) => [name, row(visits)])));
  });
