// Numbers and messages, as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
export const roundPercent = formatter({ style: "percent" });
export const weight = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });

export const signed = (number) => `${number < 0 ? "−" : "+"}${weight(Math.abs(number))}`;

/** A probability, which is never rounded to a certainty. */
export function chance(probability) {
  if (probability > 0.999) return ">99.9%";
  return probability < 0.001 ? "<0.1%" : percent(probability);
}

export function counted(number, one, many = `${one}s`) {
  return `${whole(number)} ${number === 1 ? one : many}`;
}

export function duration(seconds) {
  if (seconds < 120) return counted(Math.round(seconds), "second");
  if (seconds < 7200) return counted(Math.round(seconds / 60), "minute");
  return counted(Math.round(seconds / 3600), "hour");
}

export function sentence(message) {
  return `${message[0].toUpperCase()}${message.slice(1).replace(/\.$/, "")}.`;
}
