// A note stays in the browser until the service has it, or its writer signs out.

{
  const keyOf = (name) => `draft ${document.body.dataset.person} ${name}`;

  const here = new URL(location);
  if (here.searchParams.has("saved")) {
    localStorage.removeItem(keyOf(here.searchParams.get("saved")));
    // Reloading must not discard the next note too.
    here.searchParams.delete("saved");
    history.replaceState(null, "", here);
  }

  const field = document.querySelector("[data-draft]");
  if (field) {
    const key = keyOf(field.dataset.draft);
    field.value ||= localStorage.getItem(key) ?? "";
    field.addEventListener("input", () => localStorage.setItem(key, field.value));
  }

  document.querySelector('[action="/sign-out"]')?.addEventListener("submit", () => localStorage.clear());
}
