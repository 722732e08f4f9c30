// The frame of the page. The address after # names a section, and then gives its view's arguments.

const VIEWS = {
  overview: overviewView,
  code: codeView,
  bandwidth: bandwidthView,
  mix: mixView,
  latency: latencyView,
  phases: phasesView,
  uncounted: uncountedView,
};

// For a section that has no view of its own.
function plainView(section) {
  const tables =
    section.tables.map(({name}) => card(capitalised(name), "", showTable(tableOf(section, name))));
  return [noticeList(section.notices), ...tables];
}

function showView() {
  const [name, ...route] = location.hash.slice(1).split("/");
  const section = sectionNamed(name) || overview;
  const view = document.getElementById("view");
  const focused = document.activeElement;
  const hadFocus = view.contains(focused);

  view.replaceChildren(...(VIEWS[section.name] || plainView)(section, ...route).filter(Boolean));
  drawCharts();
  for (const tab of document.getElementById("sections").children) {
    tab.ariaCurrent = tab.hash === `#${section.name}` ? "page" : null;
  }
  // The keyboard carries on from the same chooser, or else from the top of the new view.
  const successor = document.getElementById(focused.id) || view;
  if (hadFocus) successor.focus({preventScroll: true});
  if (hadFocus && successor === view) scrollTo(0, 0);
}

function setTheme(isDark) {
  const button = document.getElementById("theme");
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  button.textContent = isDark ? "Light" : "Dark";
  button.onclick = () => setTheme(!isDark);
  showView();
}

function fillHeader() {
  const described = report.title.slice(0, report.title.lastIndexOf(", recorded for "));
  const subject = recording.command ? described.replace(/^\S*\//, "") : described;
  const facts = [
    `Recorded for ${format("time", recording.duration_ns)}${recording.host ? ` on ${recording.host}` : ""}`,
    recording.started?.replace("T", " ").replace("Z", " UTC"),
    recording.ending,
  ];
  const whyNotExact = recording.counted_exactly ? "Annotated code only" : "Not exact";
  const trust = recording.exact ? "Exact counts" : recording.mode === "exact" ? whyNotExact : "Estimated";
  document.title = `${shortened(subject, 60)} · dbmbpf`;
  Object.assign(document.getElementById("title"), {textContent: subject, title: report.title});
  document.getElementById("about").textContent = facts.filter(Boolean).join(" · ");
  const badge = Object.assign(document.getElementById("trust"), {textContent: trust, hidden: false});
  badge.classList.toggle("exact", recording.exact);
  document.getElementById("sections"
  ).append(...report.sections.map((section) => link(section.title, section.name)));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
addEventListener("hashchange", showView);
fillHeader();
setTheme(prefersDark.matches);
