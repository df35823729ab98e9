import pg from "pg";
import { expect, test } from "vitest";
import { toConnectionString } from "../../../nodes/common/postgres-url.js";

const getTlsOptions = (query: string) =>
  new pg.Client({ connectionString: toConnectionString(` postgres://gate@127.0.0.1/gate${query}\n`) }).ssl;

test.for([
  ["", false],
  ["?sslmode=disable", false],
  ["?sslmode=require", { rejectUnauthorized: false }],
  ["?application_name=gate&sslmode=prefer&channel_binding=require", { rejectUnauthorized: false }],
  ["?sslmode=no-verify", { rejectUnauthorized: false }],
  ["?sslmode=verify-full", {}],
  ["?sslrootcert=system", {}],
  ["?sslrootcert=system&sslmode=require", {}],
])("the query %j verifies the certificate only where psql does", ([query, expected]) => {
  expect(getTlsOptions(query)).toEqual(expected);
});

test.for(["require", "verify-ca"])("sslmode=%s verifies the certificate against sslrootcert", (mode) => {
  expect(getTlsOptions(`?sslmode=${mode}&sslrootcert=${import.meta.filename}`)).toEqual({
    ca: expect.any(String),
    checkServerIdentity: expect.any(Function),
  });
});
