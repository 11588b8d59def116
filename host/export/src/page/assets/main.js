// Asks the agent for its data while the page is in view, and shows it.

import { activities } from "./activity.js";
import { cards } from "./cards.js";
import { Charts } from "./chart.js";
import { clusterSections, clusterVerdict } from "./cluster.js";
import { Cursor } from "./cursor.js";
import { load, unanswered, withPast } from "./data.js";
import { badge, empty, h, render } from "./dom.js";
import { events } from "./events.js";
import { exportState } from "./exports.js";
import { clock, duration, joined } from "./format.js";
import { findGpus } from "./gpus.js";
import { WISHES } from "./names.js";
import { nodeVerdict, outage, overview } from "./overview.js";
import { plugins } from "./plugins.js";
import { distribution, idleness } from "./usage.js";

/** @import {Data} from "./data.js" */

/** Seconds between two questions. The agent takes a new snapshot at most every five, and a cluster's is costly. */
const PAUSE = { node: 5, cluster: 30, retry: 2 };

const page = /** @type {HTMLElement} */ (document.getElementById("page"));
const cursor = new Cursor();
/** The browser looks for the address's fragment before there is anything to find. */
let fragment = location.hash;

/** @param {Data} data */
function masthead({ agent, now, lastHeard, stalled }) {
  const sampling = stalled ? badge("quiet", "No readings") : h("span.badge.ok", {}, "Live", h("time", {}, clock(now)));
  return h(
    "header.masthead",
    {},
    h("span.brand", {}, h("img", { src: "page/icon.svg", alt: "", width: 24, height: 24 }), h("span", {}, "gpulse")),
    h("span.host", {}, joined(agent.host, agent.cluster && "cluster role")),
    agent.simulated &&
      h("span.simulated", { title: "These values are not from real devices." }, "Simulated data"),
    lastHeard ? badge("error", "No answer") : sampling,
  );
}

/** @param {Data} data */
function show(data) {
  const [{ agent }, gpus, trouble] = [data, findGpus(data), outage(data)];
  const verdict = trouble ?? (agent.cluster ? clusterVerdict(data) : nodeVerdict(data, gpus));
  const isNode = !agent.cluster && !trouble && gpus.length > 0;
  const charts = new Charts(data);
  const main = h(
    "main",
    {},
    overview(data, verdict),
    agent.cluster ? !trouble && clusterSections(data) : (!trouble || gpus.length > 0) && cards(data, gpus, charts),
    h(
      "div.columns",
      {},
      isNode && activities(gpus),
      events(data, gpus),
      isNode && distribution(data, gpus),
      isNode && idleness(data, gpus),
      !data.lastHeard && exportState(data),
    ),
    !data.lastHeard && plugins(data),
  );
  const age = !data.lastHeard && `running for ${duration(data.now - agent.started)}`;
  render(page, [masthead(data), main, h("footer.note", {}, joined(`gpulse ${agent.version}`, age))]);
  document.title = joined(agent.simulated && "Simulated", verdict.headline, agent.host, "gpulse");
  cursor.follow(charts);
  if (fragment === location.hash && document.getElementById(fragment.slice(1))) {
    location.replace(fragment);
    fragment = "";
  }
}

/** Resolves once the page is in view. Until it has fresh data, what it shows is then greyed out. */
async function inView() {
  while (document.hidden) {
    page.classList.add("outdated");
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function follow() {
  /** @type {{data: Data, at: number} | undefined} */
  let heard;
  for (;;) {
    await inView();
    const data = await load(WISHES).catch(() => undefined);
    if (data) heard = { data: withPast(data, heard?.data), at: performance.now() };
    try {
      if (heard) show(data ?? unanswered(heard.data, (performance.now() - heard.at) / 1000));
      else render(page, [empty("The agent is not answering. This page keeps trying.")]);
    } catch (error) {
      // Old readings must not stay up as if they were live.
      render(page, [empty(`This page cannot show the agent's data: ${error}. If the agent was upgraded, reload it.`)]);
      reportError(error);
    }
    page.classList.remove("outdated");
    const isReady = !data?.stalled && data?.plugins.every((plugin) => plugin.state !== "loading");
    const seconds = isReady ? PAUSE[data?.agent.cluster ? "cluster" : "node"] : PAUSE.retry;
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

follow();
