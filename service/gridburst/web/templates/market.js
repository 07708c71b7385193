// Narrows the times in the order forms to those that the market would take, as they are chosen
// and as time passes. Without it the forms still work, and a refusal says what is wrong.
{
  const secondsOf = (text) => Date.parse(text) / 1000;

  // A choice is never disabled while it is selected, since the form would be sent without it.
  const narrow = (select, isAllowed, resets) => {
    if (resets && !isAllowed(select.value)) select.value = "";
    for (const option of select.options) {
      option.hidden = option.disabled = !option.selected && !isAllowed(option.value);
    }
    select.setCustomValidity(isAllowed(select.value) ? "" : "Choose another time.");
  };

  const narrowForm = (form) => {
    const terms = document.querySelector("[data-buy]").dataset;
    const side = form.elements.side.value;
    form.querySelectorAll("fieldset").forEach((item, index) => {
      const [start, end, length, contiguous] = ["start", "end", "length", "contiguous"].map(
        (name) => item.querySelector(`[name^=${name}]`));
      // A bundle goes to one market, so its items are all for now or all for later.
      narrow(start, (value) => (!index || !value === !form.elements.start.value)
        && (value ? secondsOf(value) >= secondsOf(terms[side]) : "spot" in terms));
      const isEnd = (value) => start.value ? secondsOf(value) > secondsOf(start.value)
        : side === "sell" && secondsOf(value) >= secondsOf(terms.sell);
      narrow(end, (value) => !value || isEnd(value), true);
      if (length) {
        const span = secondsOf(end.value) - secondsOf(start.value);
        narrow(length, (value) => !value || Number(value) < span, true);
        contiguous.disabled = !length.value;
      }
    });
  };

  const narrowAll = () => document.querySelectorAll("form.order").forEach(narrowForm);
  document.addEventListener("change", narrowAll);
  addEventListener("pageshow", narrowAll);
  new MutationObserver(narrowAll).observe(document.getElementById("terms"), { childList: true });
}
