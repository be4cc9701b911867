// Shows the project's state in the controls, and tells the viewer what to draw.
import { queryAll, queryOne, setOptions, setText, setVisible } from "./dom.js";
import { isBrushTool, isContourTool, toolState } from "./pointer.js";
import { describeResult, getSelectedResult, listWarnings, renderStrip } from "./strip.js";
import { connection, getErrorMessage } from "./sync.js";
import { canPreviewFading, canvas, requestRedraw, scene } from "./viewer.js";

const NAVIGATION_HINT = "Scroll or hold Space to move. Pinch or Ctrl-scroll to zoom.";
const STEPS = {
  find: { tool: "damage", layers: ["region", "proposal", "marks", "dabs"], hint: `Press Find damage, or dab on some. ${NAVIGATION_HINT}` },
  correct: { tool: "loss", layers: ["region", "marks"], hint: "Brush over what is lost. Exclude what must be neither filled nor copied, such as a frame." },
  evidence: { tool: "contour", layers: ["marks", "source", "sketch"], hint: "This step is optional. Carry a contour a little way into the intact paint at both ends." },
  restore: { tool: "move", layers: ["region", "marks", "source", "sketch"], hint: "Only what is marked will change. Earlier results are kept." },
  patch: { tool: "patch", layers: ["patch", "patch_sketch"], onResult: true, hint: `Each try has another seed. ${NAVIGATION_HINT}` },
  compare: { tool: "split", layers: [], onResult: true, hint: "Drag across the painting, or press ← and →, to compare. Look at retouching at 100% or more." },
  fade: { tool: "move", layers: ["region"], onResult: true, hint: "The preview covers the part in view. Judge it at 100%." },
  download: { tool: "move", layers: [], onResult: true, hint: "What you download is the result on screen." },
};
const SLOW_MILLISECONDS = 400;
/** `newestNumber` is the newest result when this page last started a run that it is to show. */
export const pageState = { step: null, versus: "0", hidden: false, newestNumber: null };
let [lastSceneKey, trialState] = ["", {}];

const formatPercent = (fraction) => `${(100 * fraction).toFixed(fraction < 0.01 ? 2 : 1)}%`;
const hasMaskProposal = () => ["mask", "exclusions"].includes(connection.state.proposal?.kind);
export const showsResult = () => STEPS[pageState.step].onResult;

export function openStep(step) {
  if (step !== pageState.step) Object.assign(toolState, { tool: STEPS[step].tool });
  Object.assign(pageState, { step, hidden: false });
  render();
}

function renderSteps({ results, marked, job, selected }) {
  if (!pageState.step) return openStep(results.length ? "compare" : marked ? "correct" : "find");
  if (pageState.newestNumber !== null && !job && !connection.pendingCount) {
    const hasArrived = selected > pageState.newestNumber;
    pageState.newestNumber = null;
    if (hasArrived && ["restore", "fade"].includes(pageState.step)) return openStep("compare");
  }
  for (const button of queryAll("[data-step]")) {
    button.ariaCurrent = button.dataset.step === pageState.step ? "step" : null;
    setVisible(`#${button.dataset.step}`, button.ariaCurrent);
  }
  queryAll(".needs-result").forEach((button) => (button.disabled = !selected));
  queryAll(".starts-job").forEach((button) => (button.disabled = Boolean(job)));
}

function renderMarking({ marked, proposal, usedLayers, size, edit, redo }) {
  setVisible("#proposal", proposal?.kind === "detection");
  setVisible("#mask-proposal", hasMaskProposal());
  const percent = formatPercent(proposal?.fraction ?? 0);
  setText("#proposed", `${percent} of the scan is proposed.`);
  const effect = proposal?.kind === "exclusions" ? "excludes" : "marks";
  setText("#mask-summary", `${proposal?.name} ${effect} ${percent} of the scan. If that is the wrong part, invert it.`);
  queryOne("#mask-proposal i").className = proposal?.kind === "exclusions" ? "excluded" : "proposed";
  setText("#marked", `${marked.toLocaleString("en")} pixels are marked, ${formatPercent(marked / size[0] / size[1])} of the scan.`);
  queryAll("[data-layer]").forEach((button) => (button.hidden = !usedLayers.includes(button.dataset.layer)));
  setVisible("#tolerating", toolState.tool === "select");
  setVisible("#sizing", isBrushTool() && !isContourTool());
  queryOne("[data-do=undo]").disabled = !edit;
  queryOne("[data-do=redo]").disabled = !redo;
  queryAll("[data-tool]").forEach((button) => (button.ariaPressed = button.dataset.tool === toolState.tool));
  queryOne("#hide").ariaPressed = pageState.hidden;
  setVisible("#hide", STEPS[pageState.step].layers.length && pageState.step !== "fade");
  setVisible("#viewing", !["download", "fade"].includes(pageState.step));
  canvas.style.cursor = toolState.isPanning || toolState.tool === "move" ? "grab" : toolState.tool === "split" ? "ew-resize" : "crosshair";
}

function renderGuidance(state) {
  const { guide, unaligned_guide: unaligned, style, job } = state;
  queryAll("[data-needs]").forEach((element) => (element.hidden = !state[element.dataset.needs]));
  setVisible("#add-infrared", !guide);
  setVisible("#rematch", !unaligned);
  setVisible("#fading", guide?.aligned);
  const fit = guide?.aligned ? `matches ${Math.round(100 * guide.fit)}% of the intact paint that it shows.` : "is not aligned yet.";
  setText("#fit", `${guide?.name} ${fit}`);
  setText("#unaligned", `${unaligned?.name} ${job ? "is being aligned." : "is not aligned, so it is not used."}`);
  setText("#style", style ? `The brushwork follows ${style.name}.` : "With DIP-ST, a style picture lends its brushwork to the fill.");
}

function renderOptions({ choices, recipes, name }) {
  for (const input of connection.pendingCount ? [] : queryAll("[data-choice]")) {
    const value = choices[input.dataset.choice] ?? "";
    if (input.dataset.choice.endsWith("recipe")) setOptions(input, Object.entries(recipes), value);
    else if (input !== document.activeElement || input.type === "range") input.value = input.dataset.seen = value;
  }
  if (queryOne("#name") !== document.activeElement && !connection.pendingCount) queryOne("#name").value = name;
  queryAll("[data-lacunae]").forEach((label) => (label.hidden = !label.dataset.lacunae.split(" ").includes(choices.lacunae)));
  setText("#amount", `${Math.round(100 * queryOne("[data-choice=craquelure]").value)}%`);
  setVisible("#reset-close-ups", choices.close_ups.length);
}

function renderResults({ results }) {
  const shown = getSelectedResult();
  const others = results.filter((result) => !result.preview).map((result) => [result.number, describeResult(result)]);
  const options = [["0", "The scan"], ...others, ...(shown?.varied ? [["disagreement", "Where the variants disagree"]] : [])];
  if (!options.some(([value]) => `${value}` === pageState.versus)) pageState.versus = "0";
  setOptions(queryOne("#versus"), options, pageState.versus);
  setVisible("#judging", showsResult() && (shown?.trial || shown?.preview));
  setText("#unkept", `Result ${shown?.number}:`);
  queryAll("[data-do=retouch]").forEach((button) => (button.ariaPressed = button.dataset.value === (shown?.shown.retouch ?? "")));
  renderStrip(showsResult());
}

function renderCaption() {
  const shown = showsResult() && getSelectedResult();
  let caption = shown ? describeResult(shown) : "The scan";
  if (scene.layers.includes("marks")) caption += scene.layers.includes("proposal") && connection.state.proposal ? ", with what is proposed and marked" : ", with the marks";
  if (scene.guide && connection.state.guide?.aligned) caption += ", under the guide";
  if (pageState.step === "fade") caption += canPreviewFading() ? ", with a preview of the fading" : ". Zoom in for a preview of the fading";
  setText("#caption", caption);
  const warnings = shown ? listWarnings(shown) : [];
  setText("#warnings", warnings.join("\n"));
  setVisible("#warnings", warnings.length);
}

function renderStatus(state) {
  const { job, message, failed } = state ?? {};
  const isSlow = connection.isReachable && connection.pendingCount && Date.now() - connection.pendingSince > SLOW_MILLISECONDS;
  setVisible("#working", job || isSlow);
  setVisible("#cancel", job);
  setText("#doing", job ? job.title : "Working");
  if (job?.done) queryOne("progress").value = job.done;
  else queryOne("progress").removeAttribute("value");
  setText("#saved", connection.pendingCount ? "Not saved yet" : connection.wasRefused ? "The last change was refused" : "Saved");
  setText("#message", getErrorMessage() || (job ? job.notice : message || (STEPS[pageState.step]?.hint ?? "")));
  queryOne("#message").className = getErrorMessage() || (failed && !job) ? "failed" : "";
}

function updateScene({ selected, edit, drawn, guide, choices }) {
  const { layers, onResult } = STEPS[pageState.step];
  const describeImage = (number) => ({ kind: "result", number, name: number ? `Result ${number}` : "The scan" });
  const uncertaintyImage = { kind: "disagreement", number: selected, name: "Disagreement: brighter is more guesswork" };
  // A new trial is shown without overlays, until the next stroke.
  if (trialState.number !== selected) trialState = { number: selected, edit };
  const isNewTrial = pageState.step === "patch" && getSelectedResult()?.trial && trialState.edit === edit;
  const visibleLayers = pageState.step === "correct" && hasMaskProposal() ? [...layers, "proposal"] : layers;
  const next = {
    image: describeImage((onResult && selected) || 0),
    versus: pageState.step !== "compare" ? null : pageState.versus === "disagreement" ? uncertaintyImage : describeImage(Number(pageState.versus)),
    layers: pageState.hidden || isNewTrial ? [] : visibleLayers,
    sensitivity: Number(queryOne("[data-choice=sensitivity]").value),
    guide: pageState.step === "evidence" && toolState.tool !== "pick" ? Number(queryOne("#opacity").value) : 0,
    fading: pageState.step === "fade" ? Number(queryOne("[data-choice=craquelure]").value) : null,
    closeUps: pageState.step === "download" ? choices.close_ups : [],
  };
  const sceneKey = JSON.stringify([next, drawn, guide]);
  Object.assign(scene, next);
  if (sceneKey !== lastSceneKey) requestRedraw();
  lastSceneKey = sceneKey;
}

export function render() {
  const { state } = connection;
  if (state) {
    document.title = `${state.name}: dipst studio`;
    setText("#description", state.description);
    [renderSteps, renderMarking, renderGuidance, renderOptions, renderResults, updateScene, renderCaption].forEach((renderPart) => renderPart(state));
  }
  renderStatus(state);
}
