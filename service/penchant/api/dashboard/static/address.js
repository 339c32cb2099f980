// What was chosen lives in the page's address and nowhere else, so a link opens the same view.

const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** `category` is the one charted, `tuned` that of the threshold, and `explained` of the shares. */
export const chosen = () => ({
  model: "",
  category: "",
  tuned: "",
  explained: "",
  span: "",
  ...read(),
});

export const linkTo = (choices) =>
  `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value))}`;

export const keep = (choices) => history.replaceState(null, "", linkTo({ ...read(), ...choices }));
