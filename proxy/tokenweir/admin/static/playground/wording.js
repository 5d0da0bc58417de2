// The playground's words for the server's answer.

import { count } from "../format.js";

export const READINGS = {
  text: "Plain text",
  texts: "Texts to compare",
  messages: "A list of messages",
  request: "A request body",
};

export const API_NAMES = {
  openai_chat: "OpenAI Chat Completions",
  openai_responses: "OpenAI Responses",
  openai_completions: "OpenAI Completions",
  openai_embeddings: "OpenAI Embeddings",
  anthropic_messages: "Anthropic Messages",
  gemini_generate: "Gemini generateContent",
  gemini_embeddings: "Gemini Embeddings",
  bedrock_converse: "Bedrock Converse",
  bedrock_invoke: "Bedrock InvokeModel",
  vertex_embeddings: "Vertex Embeddings",
};

export const about = (isEstimate) => (isEstimate ? "≈ " : "");

/** As `tokenweir count` prints it. */
export const windowShare = (share) => (share > 0 && share < 0.0001 ? "<0.01%" : `${(share * 100).toFixed(2)}%`);

export const premium = (share) => `${share < 0 ? "−" : "+"}${count(Math.abs(Math.round(share * 100)))}%`;

/** The tone and the words for one model's result. Only a trusted count within a known limit "Fits". */
export function verdictOf(result, mode) {
  const { plan, would } = result;
  const done = (tone, words) => (mode === "observe" ? ["near", `Would be ${words.toLowerCase()}`] : [tone, words]);
  if (result.problem) return ["bad", "Not counted"];
  if (plan.action === "refuse" || (would && would !== "lower_output_cap")) return done("bad", "Refused");
  if (plan.action === "trim") return done("near", "Trimmed");
  if (would || (result.cap_source && result.requested_cap)) return done("near", "Capped");
  if (plan.input_limit === null) return ["plain", "No known limit"];
  return result.caveat || result.hidden_input.length ? ["plain", "Probably fits"] : ["good", "Fits"];
}
