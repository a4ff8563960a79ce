import loadWasm, { Session } from "./wgpu_optim_web.js";

const find = (selector) => document.querySelector(selector);
const choice = () => [find("#rule").value, find("#formats").value];

/** Appends a table cell. Its text stays text. */
function addCell(row, text, tag = "td") {
  return row.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

// A task is an async generator of `[share done, message]`. It can be stopped wherever it yields.

async function* train(session, { epochs }) {
  const [rule, formats] = choice();
  let standing = await session.startRun(rule, formats);
  for (;;) {
    const { epoch, loss, accuracy } = JSON.parse(standing);
    find("#plot").innerHTML = session.plot();
    const lossText = loss?.toFixed(4) ?? "not finite";
    yield [
      epoch / epochs,
      `${rule}, epoch ${epoch}: loss ${lossText}, held-out accuracy ${(100 * accuracy).toFixed(1)}%`,
    ];
    if (epoch >= epochs) return;
    standing = await session.trainEpoch();
  }
}

/** Sums up the cases of one rule in one preset. */
async function judge(session, rule, formats) {
  let findings;
  try {
    findings = JSON.parse(await session.validate(rule, formats));
  } catch (error) {
    return { outcome: "missed", text: "error", reason: error.message };
  }
  const ran = findings.filter(({ verdict }) => !verdict.Refused);
  if (ran.length === 0) {
    return { outcome: "refused", text: "refused", reason: findings[0].verdict.Refused };
  }
  // JSON has null for an error that is not finite.
  const share = ({ params, state, tolerance }) =>
    Math.max(params ?? Infinity, state ?? Infinity) / tolerance;
  const percent = `${(100 * Math.max(...ran.map(share))).toFixed(0)}%`;
  return ran.every(({ verdict }) => verdict === "Holds")
    ? { outcome: "held", text: `✓ ${percent}`, reason: "" }
    : { outcome: "missed", text: `✗ ${percent}`, reason: `the error is ${percent} of its limit` };
}

async function* validate(session, { rules, formats }) {
  const table = find("#validation table");
  table.replaceChildren();
  const heading = table.insertRow();
  for (const name of ["Rule", ...formats]) addCell(heading, name, "th");
  const counts = { held: 0, missed: 0, refused: 0 };
  let [done, firstMiss] = [0, ""];
  for (const rule of rules) {
    const row = table.insertRow();
    addCell(row, rule);
    for (const preset of formats) {
      const { outcome, text, reason } = await judge(session, rule, preset);
      Object.assign(addCell(row, text), { className: outcome, title: reason });
      counts[outcome] += 1;
      if (outcome === "missed") firstMiss ||= `\nFirst miss: ${rule} in ${preset}: ${reason}`;
      yield [
        ++done / (rules.length * formats.length),
        `${counts.held} held, ${counts.missed} missed, ${counts.refused} refused${firstMiss}`,
      ];
    }
  }
}

async function* bench(session) {
  const report = JSON.parse(await session.bench(...choice(), find("#shapes").value));
  find("#benchmark table").hidden = false;
  const row = find("#benchmark tbody").insertRow();
  const cells = [
    report.rule,
    report.formats,
    report.params.toLocaleString("en"),
    report.step_ms.toFixed(3),
    report.floor_ms.toFixed(3),
    report.bytes_per_param.toFixed(1),
    report.dispatches,
  ];
  for (const text of cells) addCell(row, text);
  yield [1, `The step takes ${(report.step_ms / report.floor_ms).toFixed(2)} times its floor.`];
}

/** Makes `button` run a task, while the other buttons wait. */
function offer(button, task) {
  const output = button.closest("section").querySelector("output");
  const [stop, progress] = [find("#stop"), find("#progress")];
  const setBusy = (busy) => {
    for (const other of document.querySelectorAll(".task")) other.disabled = busy;
    [stop.disabled, progress.hidden] = [!busy, !busy];
    progress.removeAttribute("value");
  };
  button.onclick = async () => {
    setBusy(true);
    stop.onclick = () => (stop.disabled = true);
    Object.assign(output, { className: "", value: "Compiling shaders…" });
    try {
      for await ([progress.value, output.value] of task()) {
        if (stop.disabled) {
          output.value += " (stopped)";
          break;
        }
      }
    } catch (error) {
      Object.assign(output, { className: "bad", value: error.message });
    }
    setBusy(false);
  };
}

async function open() {
  if (!navigator.gpu) {
    throw new Error(
      "This browser has no WebGPU. Use one that has it, and open the page over HTTPS or on localhost.",
    );
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error("WebGPU found no GPU to use. Turn on graphics acceleration in the browser.");
  }
  await loadWasm();
  const session = await Session.open();
  const about = JSON.parse(session.about());
  const { vendor, architecture, description } = adapter.info;
  const name = [vendor, architecture, description].filter(Boolean).join(" ");
  find("#adapter").textContent = `Adapter: ${name || "the browser does not name it"}`;
  find("#rule").append(...about.rules.map((name) => new Option(name, name, false, name === "adamw")));
  find("#formats").append(...about.formats.map((name) => new Option(name)));

  offer(find("#train"), () => train(session, about));
  offer(find("#validate"), () => {
    const [rule, formats] = choice();
    return validate(session, { rules: [rule], formats: [formats] });
  });
  offer(find("#validate-all"), () => validate(session, about));
  offer(find("#validate-methods"), () =>
    validate(session, { rules: ["newton", "newton_cg", "lbfgs"], formats: ["f32"] }),
  );
  offer(find("#bench"), () => bench(session));
  find("#clear").onclick = () => {
    session.clear();
    find("#plot").replaceChildren();
    find("#training output").value = "";
  };
  find("main").hidden = false;
}

open().catch((error) => {
  Object.assign(find("#adapter"), { className: "bad", textContent: error.message });
});
