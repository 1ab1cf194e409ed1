//! Prompts that teach by example. A long list would cost many tokens whenever another request has displaced it from
//! Ollama's prompt cache, so a prompt has a few fixed examples and those that most resemble its input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::json;

use super::mentions::{has_digit, is_proper_noun, split_words};
use super::message::Message;

/// Words are compared by this many leading characters, so that "payment" equals "payments".
const STEM_CHARS: usize = 5;
const WORD_PAIR_WEIGHT: f64 = 0.6;
/// Scales the weight of a feature that a selected example has, so that the next example covers other words.
const COVERED_FEATURE_WEIGHT: f64 = 0.5;

pub static QUESTION_PROMPT: LazyLock<ExamplePrompt> =
    LazyLock::new(|| ExamplePrompt::parse(include_str!("../../assets/prompts/question.txt"), 4, 2));

struct Example {
    input: &'static str,
    reply: &'static str,
    features: BTreeSet<String>,
}

pub struct ExamplePrompt {
    system_text: &'static str,
    examples: Vec<Example>,
    /// The number of leading `examples` that every request has.
    fixed_count: usize,
    similar_count: usize,
}

/// Returns the stems of `text` and each pair of adjacent ones. All numbers are one stem, and so are all names.
fn list_features(text: &str) -> BTreeSet<String> {
    let words = split_words(text);
    let get_stem = |index: usize| match &words[index].folded {
        word if has_digit(word) => "#".to_owned(),
        _ if is_proper_noun(&words, index) => "@".to_owned(),
        word => word.chars().take(STEM_CHARS).collect(),
    };
    let stems = Vec::from_iter(["^".to_owned()].into_iter().chain((0..words.len()).map(get_stem)));
    stems.windows(2).flat_map(|pair| [pair[1].clone(), pair.join(" ")]).collect()
}

impl ExamplePrompt {
    /// `text` has the system text, an empty line, and then lines of the form `input => reply`.
    pub fn parse(text: &'static str, fixed_count: usize, similar_count: usize) -> Self {
        let (system_text, lines) = text.split_once("\n\n").unwrap_or((text, ""));
        let pairs = lines.lines().filter_map(|line| line.split_once(" => "));
        let examples = pairs.map(|(input, reply)| Example { input, reply, features: list_features(input) }).collect();
        Self { system_text, examples, fixed_count, similar_count }
    }

    /// True if an example has `word`, which is then an ordinary word of a question.
    pub fn has_word(&self, word: &str) -> bool {
        let features = list_features(word);
        self.examples.iter().any(|example| !example.features.is_disjoint(&features))
    }

    /// Returns the examples that best cover the words of `input`, the most similar last, where it counts most.
    fn select_similar(&self, input: &str) -> Vec<&Example> {
        let mut example_counts = BTreeMap::<&String, f64>::new();
        self.examples
            .iter()
            .flat_map(|example| &example.features)
            .for_each(|feature| *example_counts.entry(feature).or_default() += 1.0);
        let compute_weight = |feature: &String| {
            let rarity = (1.0 + self.examples.len() as f64 / example_counts[feature]).ln();
            (if feature.contains(' ') && !feature.starts_with('^') { rarity * WORD_PAIR_WEIGHT } else { rarity })
                .powi(2)
        };
        let (features, mut selected) = (list_features(input), Vec::<&Example>::new());
        let mut candidates = Vec::from_iter(self.examples.iter().skip(self.fixed_count));
        while selected.len() < self.similar_count {
            let compute_similarity = |example: &Example| {
                let compute_gain = |feature: &String| {
                    let is_covered = selected.iter().any(|other| other.features.contains(feature));
                    compute_weight(feature) * if is_covered { COVERED_FEATURE_WEIGHT } else { 1.0 }
                };
                example.features.intersection(&features).map(compute_gain).sum::<f64>()
                    / example.features.iter().map(compute_weight).sum::<f64>().sqrt()
            };
            let similarities = candidates.iter().map(|example| compute_similarity(example)).enumerate();
            let best = similarities.filter(|(_, similarity)| *similarity > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((index, _)) = best else { break };
            selected.insert(0, candidates.remove(index));
        }
        selected
    }

    /// Each reply is a JSON string.
    pub fn build_messages(&self, input: &str) -> Vec<Message> {
        let examples = self.examples.iter().take(self.fixed_count).chain(self.select_similar(input));
        let example_messages = examples.flat_map(|example| {
            [Message::user(example.input.to_owned()), Message::assistant(json!(example.reply).to_string(), Vec::new())]
        });
        let system_message = Message::system(self.system_text.to_owned());
        [system_message].into_iter().chain(example_messages).chain([Message::user(input.to_owned())]).collect()
    }
}

#[cfg(test)]
#[test]
fn puts_fixed_examples_first_and_the_most_similar_last() {
    let prompt = ExamplePrompt::parse("Rule.\n\nhello => a\nsum over 5 => b\nspent abroad => c\nnew device => d", 1, 3);
    let texts = Vec::from_iter(
        prompt.build_messages("sum over 70 abroad").into_iter().map(|message| message.chat_message.content),
    );
    assert_eq!(
        texts,
        ["Rule.", "hello", "\"a\"", "spent abroad", "\"c\"", "sum over 5", "\"b\"", "sum over 70 abroad"]
    );
    assert!(prompt.has_word("Devices") && !prompt.has_word("pharmacy"));
}
