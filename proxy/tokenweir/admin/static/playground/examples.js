// Things to try. Each has a text, and the settings under which it shows something.

const LANGUAGES = `The river rose two metres overnight, and the weir held.
Der Fluss stieg über Nacht um zwei Meter, und das Wehr hielt.
За ночь река поднялась на два метра, и плотина выдержала.
Το ποτάμι ανέβηκε δύο μέτρα μέσα στη νύχτα και το φράγμα άντεξε.`;
const LIKENESS_CHARS = 40;

const repeated = (times, make) => Array.from({ length: times }, (_, at) => make(at + 1)).flat();

function longChat() {
  const turns = repeated(240, (day) => [
    { role: "user", content: `Day ${day}: the gauge reads ${(day % 7) + 1} feet. Is that high?` },
    { role: "assistant", content: "It is within the usual range for the season. ".repeat(5).trim() },
  ]);
  const system = { role: "system", content: "You are a helpful river keeper." };
  const messages = [system, ...turns, { role: "user", content: "What is a weir?" }];
  return JSON.stringify({ model: "gpt-4", max_tokens: 300, messages }, null, 2);
}

function agentsRun() {
  const readings = (station) => repeated(48, (hour) => `hour ${hour}: ${(station * hour) % 9}.${hour % 7} m`).join("\n");
  const exchanges = repeated(8, (station) => {
    const [id, asked] = [`call_${station}`, { name: "read_gauge", arguments: JSON.stringify({ station }) }];
    return [
      { role: "assistant", tool_calls: [{ id, type: "function", function: asked }] },
      { role: "tool", tool_call_id: id, content: readings(station) },
    ];
  });
  const parameters = { type: "object", properties: { station: { type: "integer" } }, required: ["station"] };
  const tools = [{ type: "function", function: { name: "read_gauge", description: "Two days of levels.", parameters } }];
  const task = { role: "user", content: "Find the station whose level rose fastest, and draft a flood notice." };
  const messages = [task, ...exchanges, { role: "user", content: "Continue." }];
  return JSON.stringify({ model: "gpt-4o", max_tokens: 1000, messages, tools }, null, 2);
}

export const EXAMPLES = new Map([
  ["languages", { title: "Four languages", text: LANGUAGES, view: { read_as: "texts" } }],
  ["chat", { title: "A long chat", text: longChat(), view: {} }],
  ["agent", { title: "An agent's run", text: agentsRun(), view: { limit: "2500", too_long: "essentials" } }],
]);

/** Whether a text is this example after an edit, and not something that has replaced it. */
export const isStillLike = ({ text }, edited) =>
  edited.startsWith(text.slice(0, LIKENESS_CHARS)) || edited.endsWith(text.slice(-3 * LIKENESS_CHARS));
