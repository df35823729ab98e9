import { existsSync, globSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import tsconfig from "../tsconfig.json" with { type: "json" };
import { createProject, getTsxArguments, startProgram } from "./support/cli.js";
import { createEmbeddedDatabase, root } from "./support/database.js";
import { listAnchors, listLinks, listPrograms, pages } from "./support/markdown.js";
import { getTypeErrors } from "./support/types.js";

const programs = pages.flatMap(listPrograms).map(({ page, line, code }) => ({
  name: `${page}:${line}`,
  file: `${page.replace("/", "-")}.ts`.replace(".md", `-${line}`),
  // Padded, so that error line numbers match the page.
  code: "\n".repeat(line) + code,
}));

/** The programs that are only type-checked here, by file name. */
const checkedPrograms = Object.fromEntries(
  globSync(["test/types/*.ts", "examples/*.ts"], { cwd: root }).map((path) => [
    basename(path),
    readFileSync(join(root, path), "utf8"),
  ]),
);

/** Maps each import specifier of the package to the file that `selectFile` returns. */
const getExportPaths = (selectFile) =>
  Object.fromEntries(
    Object.entries(manifest.exports).flatMap(([path, target]) =>
      typeof target === "string" ? [] : [[manifest.name + path.slice(1), [selectFile(target)]]],
    ),
  );

test("the examples' import paths resolve to the package's exports", () => {
  expect(tsconfig.compilerOptions.paths).toEqual(
    getExportPaths((target) => target.default.replace(/dist\/(.*)js$/, "$1ts")),
  );
});

describe("examples", () => {
  let directory: string;
  beforeAll(() => {
    directory = createProject({
      ...Object.fromEntries(programs.map(({ file, code }) => [file, code])),
      ...checkedPrograms,
    });
  });

  test("the README has an example", () => {
    expect(listPrograms("README.md")).not.toEqual([]);
  });

  test("type-check against the built package under `strict`, which catches the mistakes in test/types", async () => {
    const files = [...programs.map(({ file }) => file), ...Object.keys(checkedPrograms)].map((file) =>
      join(directory, file),
    );
    expect(
      await getTypeErrors(files, { erasableSyntaxOnly: true, paths: getExportPaths(({ types }) => join(root, types)) }),
    ).toBe("");
  }, 180_000);

  test.for(programs)("$name exits with 0", { timeout: 120_000 }, async ({ file, code }) => {
    const cwd = join(directory, basename(file, ".ts"));
    mkdirSync(cwd);
    // A new embedded database takes seconds to initialize.
    if (code.includes("createService"))
      renameSync(createEmbeddedDatabase().database.embedded, join(cwd, ".countersign"));
    const env = { DATABASE_URL: undefined, NODE_ENV: undefined };
    const result = await startProgram(process.execPath, getTsxArguments(join(directory, file)), { cwd, env }).ended;
    rmSync(cwd, { recursive: true });
    expect(result.code, result.stdout + result.stderr).toBe(0);
  });
});

test.for(pages)("every link in %s resolves", (page) => {
  const brokenLinks = listLinks(page).filter((link) => {
    const [path, anchor] = decodeURI(link).split("#");
    const target = path ? join(dirname(page), path) : page;
    if (!existsSync(join(root, target))) return true;
    return anchor && target.endsWith(".md") && !listAnchors(target).includes(anchor);
  });
  expect(brokenLinks).toEqual([]);
});

test("docs/architecture.md names only paths and identifiers that exist", () => {
  const text = readFileSync(join(root, "docs/architecture.md"), "utf8");
  const paths = Array.from(text.matchAll(/`((?:nodes|graphs|server|test)\/[\w./-]*)`/g), ([, path]) => path);
  expect(paths.filter((path) => !existsSync(join(root, path)))).toEqual([]);

  const sourceLinks = [...text.matchAll(/\[`([\w.]+)`\]\(\.\.\/(.+?)\)/g)];
  expect(sourceLinks).not.toEqual([]);
  for (const [, identifier, path] of sourceLinks) {
    const words = readFileSync(join(root, path), "utf8").split(/\W+/);
    for (const name of identifier.split(".")) expect(words.includes(name), `${name} in ${path}`).toBe(true);
  }
});
