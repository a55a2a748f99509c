// Makes an element like a fresh copy of it, touching only what differs, so that the focus, the
// selection and the scroll positions stay. Children with an id are matched by it.

export function morph(element, fresh) {
  if (element.nodeType !== Node.ELEMENT_NODE) {
    if (element.nodeValue !== fresh.nodeValue) element.nodeValue = fresh.nodeValue;
  } else if (!element.hasAttribute("data-keep")) {
    morphAttributes(element, fresh);
    morphChildren(element, fresh);
  }
}

function morphAttributes(element, fresh) {
  for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether details are open is the reader's choice.
    if (name === "open" || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

function morphChildren(parent, fresh) {
  const key = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving an element takes the focus from it, so the others move around the one that has it.
  let next = parent.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node);
    if (kept && (kept === next || kept.contains(document.activeElement))) next = kept.nextSibling;
    else parent.insertBefore(kept ?? node, next);
  }
}
