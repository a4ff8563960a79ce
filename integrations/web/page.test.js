// Uses the page as a visitor does. `./test` runs this.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { availableParallelism } from "node:os";
import { createInterface } from "node:readline";
import { after, before, describe, it } from "node:test";
import { chromium } from "playwright-core";

const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"];
const SOFTWARE_WEBGPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"];
const LONGEST_TASK_MS = 5 * 60 * 1000;

let server, url;

async function serve() {
  server = spawn("./serve", ["0"], { stdio: ["ignore", "pipe", "inherit"] });
  for await (const line of createInterface(server.stdout)) {
    url = line.match(/^Serving (\S+)/)?.[1];
    if (url) return;
  }
  assert.fail("the server ended before it served");
}

/** Opens the page in a new browser for `use`, and fails if anything complains on the console. */
async function visit(flags, use, beforeLoad = () => {}) {
  const args = [...OFFLINE, ...flags];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  try {
    const page = await browser.newPage({ viewport: { width: 1000, height: 800 } });
    page.setDefaultTimeout(120_000);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    await page.addInitScript(beforeLoad);
    await page.goto(url);
    await page.locator("main:not([hidden]), #adapter.bad").waitFor();
    await use(page);
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
}

const withGpu = (use) => () =>
  visit(SOFTWARE_WEBGPU, async (page) => {
    assert.match(await page.textContent("#adapter"), /^Adapter: /);
    await use(page);
  });

/** Clicks a task's button, and returns its message once it has ended. */
async function run(page, button) {
  await page.click(button);
  await page.locator(`${button}:enabled`).waitFor({ timeout: LONGEST_TASK_MS });
  return page.locator(`section:has(${button}) output`).textContent();
}

async function choose(page, rule, formats) {
  await page.selectOption("#rule", rule);
  await page.selectOption("#formats", formats);
}

async function screenshot(page, name) {
  await page.evaluate(() => scrollTo(0, 0));
  await page.screenshot({ path: `target/screenshots/${name}.png`, fullPage: true });
}

describe("the page", () => {
  before(serve);
  after(() => server.kill());

  it("says so where the browser has no WebGPU", () =>
    visit(
      [],
      async (page) => {
        assert.match(await page.textContent("#adapter"), /no WebGPU/);
        assert.equal(await page.isVisible("main"), false);
      },
      () => delete Navigator.prototype.gpu,
    ));

  it("says so where WebGPU has no adapter", () =>
    visit(["--disable-gpu"], async (page) => {
      assert.match(await page.textContent("#adapter"), /WebGPU found no GPU/);
      await screenshot(page, "no-gpu");
    }));

  it(
    "trains the digits, times a step, and stops when asked",
    withGpu(async (page) => {
      const runs = [["adamw", "f32"], ["sophia", "compact"]];
      for (const [rule, formats] of runs) {
        await choose(page, rule, formats);
        const message = await run(page, "#train");
        const [, loss, accuracy] = message.match(/epoch 30: loss (\S+), .* (\S+)%$/) ?? [];
        // Guessing has a loss of 2.3.
        assert.ok(Number(loss) < 0.05 && Number(accuracy) >= 96, message);
      }
      assert.equal(await page.locator("#plot text", { hasText: "%" }).count(), runs.length);

      await choose(page, "adamw", "compact");
      await page.selectOption("#shapes", "16x256x256");
      assert.match(await run(page, "#bench"), /takes \d+\.\d+ times its floor/);
      const [, , params, step] = await page.locator("#benchmark td").allTextContents();
      assert.ok(params === "1,048,576" && Number(step) > 0, `${params} in ${step} ms`);

      await page.click("#validate-all");
      await page.locator("#validation .held").nth(5).waitFor({ timeout: LONGEST_TASK_MS });
      await page.click("#stop");
      await page.getByText("(stopped)").waitFor();
      await screenshot(page, "page");

      await choose(page, "adagrad", "state8");
      assert.match(await run(page, "#train"), /use bf16 or f32 state/);
    }),
  );

  it(
    "validates Newton's methods",
    withGpu(async (page) => {
      assert.equal(await run(page, "#validate-methods"), "3 held, 0 missed, 0 refused");
    }),
  );

  it("validates every rule and format under the browser's shader compiler", async () => {
    let pending;
    const outcomes = [];
    const validatePending = withGpu(async (page) => {
      const options = (select) => page.locator(`${select} option`).allTextContents();
      const [rules, presets] = [await options("#rule"), await options("#formats")];
      pending ??= rules;
      // A browser takes a whole rule, since its formats share some kernels. The slowest go first.
      for (let rule; (rule = pending.pop()); ) {
        for (const formats of presets) {
          await choose(page, rule, formats);
          const message = await run(page, "#validate");
          const cell = await page.locator("#validation td[class]").textContent();
          console.log(`${rule} in ${formats}: ${cell}`);
          outcomes.push({ rule, formats, message });
        }
      }
    });
    // A browser compiles its shaders on one core.
    await Promise.all(Array.from({ length: Math.min(availableParallelism(), 4) }, validatePending));

    const isFine = ({ rule, formats, message }) =>
      message === "1 held, 0 missed, 0 refused" ||
      (message === "0 held, 0 missed, 1 refused" && formats !== "f32" && rule !== "adamw");
    assert.deepEqual(outcomes.filter((outcome) => !isFine(outcome)), []);
    assert.ok(outcomes.length >= 22 * 5, `only ${outcomes.length} pairings`);
  });
});
