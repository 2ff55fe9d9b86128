// The one Streamlit component. It draws its content again only when that has changed,
// so a rerun keeps scroll positions, open folds and half-typed text.
import { build } from "./dom.js";
import { explorer } from "./explorer.js";
import "./navigation.js";

const renderers = { nodes: build, explorer };
const drawn = new WeakMap();

export default function ({ data, parentElement, setTriggerValue }) {
  parentElement.onsubmit = (event) => {
    const form = event.target;
    if (!form.matches("[data-submit]")) return;
    setTriggerValue("submit", Object.fromEntries(new FormData(form)));
    form.reset();
    form.closest("details.menu")?.removeAttribute("open");
  };
  const signature = JSON.stringify(data);
  const last = drawn.get(parentElement);
  if (last?.signature === signature && last.element.parentNode) return;
  const element = renderers[data.kind](data.content, last?.element);
  element.classList.add("steptrace");
  if (element !== last?.element) {
    last?.element.remove();
    parentElement.append(element);
  }
  drawn.set(parentElement, { signature, element });
}
