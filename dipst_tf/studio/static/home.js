import { chooseFile, createElement, queryOne, setText, setVisible } from "./dom.js";
import { buildFileQuery, fetchJson, formatError } from "./server.js";

let projects = [];

const getProjectUrl = (id) => `/projects/${id}`;
const normalizeForSearch = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

async function runAndReportErrors(task) {
  setText("#message", "");
  try {
    await task();
  } catch (error) {
    setText("#message", formatError(error));
  }
}

/** One file's project opens. Several stay in the list, and one that is refused does not stop the others. */
async function createProjects(files) {
  setVisible("#working", true);
  const [ids, errors] = [[], []];
  for (const file of files) {
    try {
      ids.push((await fetchJson(`/api/projects${file ? buildFileQuery(file) : ""}`, "POST", file)).id);
    } catch (error) {
      errors.push(formatError(error));
    }
  }
  if (files.length === 1 && ids.length) location.assign(getProjectUrl(ids[0]));
  else await runAndReportErrors(loadProjects);
  if (errors.length) setText("#message", errors.join(" "));
  setVisible("#working", false);
}

function deleteProject({ id, name }) {
  if (!confirm(`Delete the project "${name}"?`)) return;
  if (!confirm(`Its marks, its results and its copy of the scan will be gone for good. Delete "${name}"?`)) return;
  runAndReportErrors(() => fetchJson(`/api${getProjectUrl(id)}`, "DELETE").then(loadProjects));
}

function renameProject({ id, name }) {
  const value = prompt("The project's name", name);
  if (value === null) return;
  runAndReportErrors(() => fetchJson(`/api${getProjectUrl(id)}`, "POST", { do: "rename", id: crypto.randomUUID(), value }).then(loadProjects));
}

function renderProjectCard(project) {
  const { id, name, title, number, problem, modified_seconds: modifiedSeconds } = project;
  const modifiedText = new Date(modifiedSeconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const createButton = (text, handler) => createElement("button", { ariaLabel: `${text} ${name}`, onclick: () => handler(project) }, `${text}…`);
  const rescueLink = createElement("a", { href: `/api${getProjectUrl(id)}/rescue`, download: `${name}.zip` }, "Save its scan and results");
  return createElement(
    "li",
    {},
    createElement("a", { href: getProjectUrl(id) }, createElement("img", { src: `/api${getProjectUrl(id)}/thumbnail`, alt: "" }), name),
    createElement("p", {}, [title, number].filter(Boolean).join(" · ")),
    createElement("p", { className: problem ? "failed" : "" }, problem || createElement("small", {}, modifiedText)),
    createElement("div", { className: "row" }, problem ? rescueLink : createButton("Rename", renameProject), createButton("Delete", deleteProject)),
  );
}

function renderProjectList() {
  const words = normalizeForSearch(queryOne("#search").value).split(/\s+/);
  const matches = projects.filter(({ name, title, number }) => words.every((word) => normalizeForSearch(`${name} ${title} ${number}`).includes(word)));
  queryOne("#projects").replaceChildren(...matches.map(renderProjectCard));
  setVisible("#no-match", projects.length && !matches.length);
}

async function loadProjects() {
  const listing = await fetchJson("/api/projects");
  projects = listing.projects;
  setText("#directory", listing.directory);
  renderProjectList();
}

queryOne("#open").onclick = () => chooseFile((file) => createProjects([file]));
queryOne("#example").onclick = () => createProjects([undefined]);
queryOne("#search").oninput = renderProjectList;
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) createProjects([...event.dataTransfer.files]);
});
addEventListener("pageshow", () => runAndReportErrors(loadProjects));
