// A note stays in the browser until the service has it, or its writer signs out.
// Each page that is typed in keeps its own copy, so that no tab overwrites another's.

{
  const person = document.body.dataset.person;
  const topicOf = (name) => `draft ${person} ${name}`;
  // Oldest first.
  const copiesOf = (topic) => Object.keys(localStorage).filter((key) => key.split("\n")[0] === topic).sort();
  const copiesSaying = (topic, text) => copiesOf(topic).filter((key) => localStorage.getItem(key) === text);

  const here = new URL(location);
  if (here.searchParams.has("saved")) {
    const topic = topicOf(here.searchParams.get("saved"));
    for (const key of copiesSaying(topic, sessionStorage.getItem(`sent ${topic}`))) localStorage.removeItem(key);
    sessionStorage.removeItem(`sent ${topic}`);
    here.searchParams.delete("saved");
    history.replaceState(null, "", here);
  }

  for (const field of document.querySelectorAll("[data-draft]")) {
    const topic = topicOf(field.dataset.draft);
    const copies = field.value ? copiesSaying(topic, field.value) : copiesOf(topic);
    // The copy that the page starts from, by preference this tab's own.
    let shown = copies.find((key) => key === sessionStorage.getItem(topic)) ?? copies.at(-1);
    let own = null;
    if (shown) field.value = localStorage.getItem(shown);

    const keep = () => {
      own ??= `${topic}\n${Date.now()} ${Math.random()}`;
      sessionStorage.setItem(topic, own);
      if (field.value) localStorage.setItem(own, field.value);
      else localStorage.removeItem(own);
    };
    field.addEventListener("input", () => {
      keep();
      if (!shown) return;
      // Emptying it first tells its tab, if that is still open, that it was taken over and not saved.
      localStorage.setItem(shown, "");
      localStorage.removeItem(shown);
      shown = null;
    });
    addEventListener("storage", (event) => {
      if (event.newValue !== "" || event.key !== (own ?? shown)) return;
      // A tab that only shows another's note has nothing of its own to lose.
      if (!own && event.key !== sessionStorage.getItem(topic)) return;
      own = shown = null;
      keep();
    });
    addEventListener("submit", (event) => {
      sessionStorage.setItem(`sent ${topic}`, event.target === field.form ? field.value : "");
    });
  }

  // An old tab may still name someone else than the person whom it signs out.
  if (person) localStorage.setItem("person", person);
  document.querySelector('[action="/sign-out"]')?.addEventListener("submit", () => {
    const theirs = `draft ${localStorage.getItem("person") ?? person} `;
    for (const key of Object.keys(localStorage)) if (key.startsWith(theirs)) localStorage.removeItem(key);
    localStorage.removeItem("person");
    sessionStorage.clear();
  });
}
