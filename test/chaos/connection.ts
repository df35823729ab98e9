import pg from "pg";

export async function withConnection(url: string, work) {
  const client = new pg.Client(url);
  await client.connect();
  return work(client).finally(() => client.end());
}
