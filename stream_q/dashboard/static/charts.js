// Charts, in the page's present colours.

import { $ } from "./dom.js";

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

// Plotly reads a few tags in names.
export const escaped = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

let loading = null;

// It takes a browser most of a second, so it is asked for while the server is at work.
export function loadCharts() {
  loading ??= new Promise((resolve, reject) => {
    const failed = () => {
      loading = null;
      reject(new Error("The charts did not load. Trying again."));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: "plotly.min.js", onload: resolve, onerror: failed }));
  });
  return loading;
}

export function axis(more = {}) {
  return { gridcolor: colour("line"), zeroline: false, fixedrange: true, automargin: true, ...more };
}

export function chart(id, traces, { x = "", empty = "", ...more } = {}) {
  const visible = traces.some((trace) => trace.x.length);
  const layout = {
    width: $(id).clientWidth,
    height: $(id).clientHeight,
    margin: { l: 36, r: 8, t: 4, b: 24 },
    xaxis: axis({ visible, title: { text: x, standoff: 4 } }),
    yaxis: axis({ visible }),
    font: { color: colour("soft") },
    colorway: Array.from({ length: 10 }, (_, index) => colour(`c${index}`)),
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: traces.length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    annotations: visible ? [] : [{ text: empty, showarrow: false, xref: "paper", yref: "paper" }],
    ...more,
  };
  const isDot = (trace) => trace.y.filter((value) => value !== null).length < 2;
  const drawn = traces.map((trace) => ({ mode: isDot(trace) ? "markers" : "lines", ...trace }));
  Plotly.react(id, drawn, layout, { displayModeBar: false });
}
