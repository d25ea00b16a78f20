export const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so nothing from a query or a document is ever markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

export const number = (value, digits = 4) => String(Number(value.toPrecision(digits)));
