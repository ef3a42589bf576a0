// What each [sources] block has made of the messages that it was given.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { count, words } from "./format.js";
import { empty, quiet, time } from "./widgets.js";

function card(source) {
  const counts = Object.entries(source).filter(([, value]) => Number.isInteger(value));
  return h("article.panel", { key: source.name },
    h("h3", null, source.name, source.type && h("span.quiet", null, ` ${source.type}`)),
    quiet([...source.topics, `POST /sources/${source.name}`].join(", ")),
    h("dl", null, counts.map(([name, n]) => h("div", null, h("dt", null, words(name)), h("dd.figure", null, count(n))))),
    source.notes.map((text) => h("p.notice", null, text)),
    source.last_refusal && h("p.notice.bad", null, "Last refusal, ", time(source.last_refusal_at), `: ${source.last_refusal}`),
    source.last_message ? [quiet("Last message, ", time(source.last_at)), h("pre", null, source.last_message)] : quiet("No message since the sidecar started."));
}

export function sourcesView(root) {
  const [notice, cards] = [h("div"), h("div.cards")];
  root.append(h("div.heading", null, h("h1", null, "Sources")), notice, cards);
  return async () => {
    const { sources, unmatched } = await get("sources");
    return () => {
      patch(notice, unmatched.length > 0 && h("div.notice", null, "Messages on these topics fitted no block, and were no records of ours:",
        h("ul", null, unmatched.map((topic) => h("li", null, topic)))));
      patch(cards, sources.length ? sources.map(card) : h("div.panel", null, empty("The settings have no [sources] block. One maps a vendor's messages or a webhook to records.")));
    };
  };
}
