//! Separates a reasoning model's thoughts from its answer, where the server has left both in one text.
//! The markers are those that the reasoning parsers of vLLM and SGLang look for, and a few that gateways write.

/// What opens the thoughts, and what ends them. A chat template may write the opening itself, so the end
/// counts without it.
const MARKERS: [(&str, &str); 16] = [
    // DeepSeek, Qwen, GLM, Nemotron, OLMo and most others.
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    // MiniMax.
    ("<mm:think>", "</mm:think>"),
    // Mistral.
    ("[THINK]", "[/THINK]"),
    // Kimi.
    ("◁think▷", "◁/think▷"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    // gpt-oss, with its special tokens and without them.
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
    ("assistantanalysis", "assistantfinal"),
    // Gemma.
    ("<|channel>", "<channel|>"),
    // Command.
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    // Apertus.
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    // Inkling.
    ("<|content_thinking|>", "<|content_text|>"),
    // Apriel.
    ("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
];

/// Granite 3 marks both parts with ordinary phrases, which count only in a reply that begins with the first.
const PHRASES: [(&str, &str); 2] =
    [("Here is my thought process:", "Here is my response:"), ("Here's my thought process:", "Here's my response:")];

/// What some families write before the answer that follows their thoughts.
const ANSWER_STARTS: [&str; 4] = ["<answer>", "<response>", "<|START_RESPONSE|>", "<|open|>response<|sep|>"];

/// What some families write after that answer.
const ANSWER_ENDS: [&str; 8] = [
    "</answer>",
    "</response>",
    "<|END_RESPONSE|>",
    "<|close|>",
    "[END FINAL RESPONSE]",
    "<|return|>",
    "<|end|>",
    "<|end_message|>",
];

/// The answer after the thoughts, which is empty if they never end. Absent if `text` has no thoughts.
pub fn answer_after(text: &str) -> Option<&str> {
    let has_phrases = PHRASES.iter().any(|(opening, _)| text.trim_start().starts_with(opening));
    let markers = || MARKERS.iter().chain(PHRASES.iter().filter(|_| has_phrases));
    let end = markers().filter_map(|(_, end)| Some(text.rfind(end)? + end.len())).max();
    let rest = &text[end.unwrap_or(0)..];
    let unfinished = markers().filter_map(|(opening, _)| rest.find(opening)).min();
    if end.is_none() {
        return unfinished.map(|_| "");
    }
    let answer = rest[..unfinished.unwrap_or(rest.len())].trim_start();
    let answer = ANSWER_STARTS.iter().find_map(|start| answer.strip_prefix(start)).unwrap_or(answer);
    let length = ANSWER_ENDS.iter().filter_map(|end| answer.find(end)).min().unwrap_or(answer.len());
    Some(answer[..length].trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_familys_thoughts_are_taken_off_its_answer() {
        for text in [
            "<think>\nMaybe B.\n</think>\n\nIt is A.",
            "Maybe B.\n</think>\n\nIt is A.",
            "<think>B</think>Or<think>B</think>It is A.",
            "<think>\nB\n</think>\n<answer>\nIt is A.\n</answer>",
            "[THINK]B[/THINK]It is A.",
            "<seed:think>B</seed:think>It is A.",
            "◁think▷B◁/think▷It is A.",
            "<|channel>thought\nB<channel|>It is A.",
            "<|channel|>analysis<|message|>B<|end|><|start|>assistant<|channel|>final<|message|>It is A.<|return|>",
            "analysisMaybe B.assistantfinalIt is A.",
            "<|START_THINKING|>B<|END_THINKING|><|START_RESPONSE|>It is A.<|END_RESPONSE|>",
            "Here is my thought process: B. Here is my response: It is A.",
            "B\n[BEGIN FINAL RESPONSE]\nIt is A.\n[END FINAL RESPONSE]",
        ] {
            assert_eq!(answer_after(text), Some("It is A."), "{text}");
        }
    }

    #[test]
    fn unfinished_thoughts_are_no_answer_and_ordinary_words_are_no_thoughts() {
        for text in ["<think>Answer: B", "[THINK]B", "<|channel|>analysis<|message|>B<|end|>", "Answer:<think>B"] {
            assert_eq!(answer_after(text), Some(""), "{text}");
        }
        for text in ["I think so.", "She wrote to me. Here is my response: no.", "The analysis is final."] {
            assert_eq!(answer_after(text), None, "{text}");
        }
    }
}
