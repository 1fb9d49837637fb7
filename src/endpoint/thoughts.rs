//! Separates a reasoning model's thoughts from its answer, where the server has left both in one text.
//! The markers are those that the reasoning parsers of vLLM and SGLang look for, and a few that gateways write.

/// Each pair opens and ends the thoughts. A chat template may write the opening itself, so an end marker counts even
/// without it.
const MARKERS: [(&str, &str); 19] = [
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
    // Muse.
    ("to=self<|message|>", "to=user<|message|>"),
    // Solar.
    ("<|think:start|>", "<|think:end|>"),
    // PLaMo.
    ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),
    // Apriel.
    ("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
];

/// The starts of tags that run on to a `>`. The rest of the tag names the checkpoint in Hunyuan, and the effort in K2
/// Horizon.
const TAG_PREFIXES: [(&str, &str); 2] = [("<think:", "</think:"), ("<ifm|think", "</ifm|think")];

/// Granite 3 marks both parts with ordinary phrases, which count only in a reply that begins with the first.
const PHRASES: [(&str, &str); 2] =
    [("Here is my thought process:", "Here is my response:"), ("Here's my thought process:", "Here's my response:")];

/// Some families write these around the answer that follows their thoughts. In a reply with no thoughts, they are
/// ordinary text.
const ANSWER_STARTS: [&str; 2] = ["<answer>", "<response>"];
const ANSWER_ENDS: [&str; 3] = ["</answer>", "</response>", "[END FINAL RESPONSE]"];

/// The special tokens that may surround any answer. Servers are asked to leave special tokens in the text.
const START_TOKENS: [&str; 3] = ["<|START_RESPONSE|>", "<|START_TEXT|>", "<|open|>response<|sep|>"];
const END_TOKENS: [&str; 8] =
    ["<|END_RESPONSE|>", "<|END_TEXT|>", "<|close|>", "<|return|>", "<|end|>", "<|end_message|>", "<|eom|>", "<|eot|>"];

/// The answer that follows the thoughts, which is empty if the thoughts never end. Returns `None` if `text` has no
/// thoughts.
pub fn answer_after(text: &str) -> Option<&str> {
    let has_phrases = PHRASES.iter().any(|(opening, _)| text.trim_start().starts_with(opening));
    let phrases = if has_phrases { &PHRASES[..] } else { &[] };
    let markers = || MARKERS.iter().chain(phrases);
    let tag_ends = TAG_PREFIXES.iter().filter_map(|(_, end)| {
        let at = text.rfind(end)?;
        Some(at + text[at..].find('>')? + 1)
    });
    let end = markers().filter_map(|(_, end)| Some(text.rfind(end)? + end.len())).chain(tag_ends).max();
    let rest = &text[end.unwrap_or(0)..];
    let unfinished = markers().chain(&TAG_PREFIXES).filter_map(|(opening, _)| rest.find(opening)).min();
    if end.is_none() {
        return unfinished.map(|_| "");
    }
    let answer = between(&rest[..unfinished.unwrap_or(rest.len())], &ANSWER_STARTS, &ANSWER_ENDS);
    Some(without_framing_tokens(answer).trim())
}

pub fn without_framing_tokens(text: &str) -> &str {
    between(text, &START_TOKENS, &END_TOKENS)
}

/// Removes any of `starts` from the start of `text`, and cuts the rest at the first of `ends`.
fn between<'a>(text: &'a str, starts: &[&str], ends: &[&str]) -> &'a str {
    let inside = starts.iter().find_map(|start| text.trim_start().strip_prefix(start)).unwrap_or(text);
    &inside[..ends.iter().filter_map(|end| inside.find(end)).min().unwrap_or(inside.len())]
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
            "<|START_THINKING|>B<|END_THINKING|><|START_TEXT|>It is A.<|END_TEXT|>",
            "B<|close|>think<|sep|><|open|>response<|sep|>It is A.<|close|>response<|sep|><|close|>message<|sep|>",
            " to=self<|message|>B<|eom|><|start|>assistant to=user<|message|>It is A.<|eot|>",
            "B<|think:end|>It is A.",
            "<|plamo:begin_think:plamo|>B<|plamo:end_think:plamo|>It is A.",
            "<think:opensource>B</think:opensource>It is A.",
            "B</ifm|think_fast>\nIt is A.",
            "Here is my thought process: B. Here is my response: It is A.",
            "B\n[BEGIN FINAL RESPONSE]\nIt is A.\n[END FINAL RESPONSE]",
        ] {
            assert_eq!(answer_after(text), Some("It is A."), "{text}");
        }
    }

    #[test]
    fn an_answer_with_no_thoughts_loses_only_the_special_tokens_around_it() {
        let texts = ["<|START_RESPONSE|>A<|END_RESPONSE|>", "A<|close|>response<|sep|>", " A", "<answer>A</answer>"];
        assert_eq!(texts.map(without_framing_tokens), ["A", "A", " A", "<answer>A</answer>"]);
    }

    #[test]
    fn unfinished_thoughts_are_no_answer_and_ordinary_words_are_no_thoughts() {
        for text in [
            "<think>Answer: B",
            "<think:opensource>B",
            "[THINK]B",
            "<|channel|>analysis<|message|>B<|end|>",
            "Answer:<think>B",
        ] {
            assert_eq!(answer_after(text), Some(""), "{text}");
        }
        for text in ["I think so.", "She wrote to me. Here is my response: no.", "The analysis is final."] {
            assert_eq!(answer_after(text), None, "{text}");
        }
    }
}
