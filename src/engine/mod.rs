//! The in-process runtime. [`Engine`] turns requests into token sequences and hands them to a
//! worker thread, whose scheduler packs all that are pending into each forward pass.

mod backend;
mod batch;
mod decoder;
mod device;
mod encoder;
mod math;
mod metrics;
mod model;
mod options;
mod scheduler;
#[cfg(test)]
mod tests;
mod training;
mod worker;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::channel::oneshot;
use futures::future::try_join_all;

pub use self::backend::cpu::Peaks;
pub use self::device::{Check, DeviceChoice, KernelGroup, Kernels, check_in_child, devices, driver_needed};
pub use self::encoder::Encoder;
pub use self::metrics::{Meter, Phase, Totals};
pub use self::options::{Options, Precision};
use self::scheduler::router::Router;
pub use self::training::Tunable;
pub use self::training::differentiable::{Parameters, Tuning};
use self::worker::task::{Generate, LastState, Likelihoods, Reader};
use self::worker::{Blueprint, Job, Worker};
use crate::error::{Error, Result};
use crate::llm::{Embedding, Finish, Generation, Llm, Prompt, Reply, Sampling, Scores};
use crate::models::{Chat, ModelFiles, Thinking, Weights};

/// Part of every cache key. A change that can alter a reply's bits gives its path a number that neither has had.
const NUMERICS_VERSION: u32 = 1;
/// For quantised weights on the CPU kernels. Apart, so that tuning one path spares the other's stored calls.
const QUANTISED_NUMERICS_VERSION: u32 = 2;
/// For candle's operations and our GPU kernels.
const CANDLE_NUMERICS_VERSION: u32 = 3;

/// For a model that cannot be kept from thinking, when no budget is given.
const DEFAULT_THINKING: usize = 4096;

/// Fails unless `kernels` agree with the CPU's on small random models.
pub fn self_check(kernels: &Kernels) -> Result<()> {
    kernels.check_build()?;
    options::with_backend!(kernels, Precision::Auto, backend => {
        if kernels.has(KernelGroup::Quantised) {
            device::self_check::compare_quantised(&backend(), |weight| weight)?;
        }
        device::self_check::compare_with_cpu(backend, &device::self_check::models())
    })
}

/// As [`check_in_child`], for a program that is not `hearsay`. A kernel that crashes takes it along.
pub fn check_in_process(device: DeviceChoice, groups: &[KernelGroup]) -> Result<(), String> {
    Kernels::candle(device, groups).and_then(|kernels| self_check(&kernels)).map_err(|error| error.message)
}

/// One model. Its weights load on first use, so a run that finds every call in the cache never reads them.
pub struct Engine {
    files: ModelFiles,
    blueprint: Blueprint,
    /// The config ties the head to the embedding, but the weights hold a head of their own.
    has_untied_head: bool,
    meter: Meter,
    chat: OnceCell<Result<Arc<Chat>>>,
    /// One for each device.
    workers: OnceCell<Result<Vec<Worker>>>,
    router: Router,
}

impl Engine {
    /// Checks the config, the weights' headers and any adapter. As in transformers, a head that differs from the
    /// embedding is used even if the config ties them.
    pub fn open(name: &str, files: ModelFiles, options: Options, meter: Meter) -> Result<Self> {
        let mut config = model::config::Config::read(&files)?;
        let mut weights = Weights::open(&files)?;
        let [embedding, head] = model::layout::Layout::new(&config, Some(&weights)).tieable_names();
        let tieable = [embedding.as_str(), head.as_str()];
        if config.tied_head {
            weights.tie(tieable)?;
        }
        if files.adapter.is_some() {
            weights.apply_adapter(&files.folder, tieable)?;
            let layout = model::layout::Layout::new(&config, Some(&weights));
            layout.stacks().for_each(|names| weights.unify_formats(names));
        }
        let has_untied_head = config.tied_head && !weights.are_tied(tieable);
        config.tied_head &= !has_untied_head;
        model::layout::Layout::new(&config, Some(&weights)).check(&weights)?;
        let weights = Arc::new(weights);
        let router = Router::new(options.devices().count());
        let blueprint = Blueprint { name: name.to_owned(), config, weights, options };
        Ok(Self { files, blueprint, has_untied_head, meter, chat: OnceCell::new(), workers: OnceCell::new(), router })
    }

    /// Fails if the model would not fit the memory that is free now, or has a broken tokenizer or template.
    pub fn check_ready(&self) -> Result<()> {
        self.blueprint.on_each_device().try_for_each(|own| own.limits().map(drop))?;
        self.chat().map(drop)
    }

    /// The least memory that the model runs in.
    pub fn least_bytes(&self) -> Result<u64> {
        Ok(self.blueprint.needs()?.least())
    }

    /// Names the arithmetic in cache keys. All hardware that gives the same bits shares one name, as every CPU
    /// instruction set does. A set that gave other bits would need a name of its own, such as `cpu+bf16`.
    pub fn numerics_name(&self) -> String {
        match &self.blueprint.options.kernels {
            Kernels::Cpu(_) => "cpu".into(),
            kernels @ Kernels::Candle(..) => kernels.name(),
        }
    }

    pub fn numerics(&self) -> u32 {
        let Blueprint { options, weights, .. } = &self.blueprint;
        let is_quantised = options.precision == Precision::Q8 || weights.are_quantised();
        match options.kernels {
            Kernels::Cpu(_) if is_quantised => QUANTISED_NUMERICS_VERSION,
            Kernels::Cpu(_) => NUMERICS_VERSION,
            Kernels::Candle(..) => CANDLE_NUMERICS_VERSION,
        }
    }

    /// How the model's files are read, where that is not the plain way. It is part of the cache key, so that a
    /// change in the reading sets aside the calls of those models only whose replies it changes.
    pub fn interpretation(&self) -> Result<BTreeMap<String, String>> {
        let head = self.has_untied_head.then(|| ("head", "untied".to_owned()));
        Ok(self.chat()?.interpretation().chain(head).map(|(aspect, value)| (aspect.to_owned(), value)).collect())
    }

    /// The budget that was asked for, if the model can think.
    pub fn thinking(&self) -> Result<Option<usize>> {
        let Some(budget) = self.blueprint.options.thinking else { return Ok(None) };
        Ok(self.chat()?.can_think().then_some(budget))
    }

    fn chat(&self) -> Result<&Arc<Chat>> {
        self.chat.get_or_init(|| Chat::load(&self.files).map(Arc::new)).as_ref().map_err(Error::clone)
    }

    fn workers(&self) -> Result<&[Worker]> {
        let start = || self.blueprint.on_each_device().map(|own| Worker::start(own, self.meter.clone())).collect();
        self.workers.get_or_init(start).as_deref().map_err(Error::clone)
    }

    /// The prompt's tokens, if `room` more fit in the context after them.
    fn encode(&self, prompt: &Prompt, thinking: Thinking, room: usize) -> Result<Vec<u32>> {
        let tokens = self.checked(self.chat()?.encode_prompt(prompt, thinking)?, "the prompt")?;
        let (len, context) = (tokens.len(), self.blueprint.config.context);
        if len + room > context {
            let reply = if len > context { String::new() } else { format!(" and the reply needs {room}") };
            return Err(Error::call(format!(
                "the prompt has {len} tokens{reply}, but the model's context holds {context}"
            )));
        }
        Ok(tokens)
    }

    /// The thoughts of a model that thinks, which become part of its prompt. They reach no caller.
    async fn think(&self, prompt: &Prompt, seed: u64) -> Result<Option<String>> {
        let chat = self.chat()?;
        let Some(budget) = self.thinking()?.or(chat.always_thinks().then_some(DEFAULT_THINKING)) else {
            return Ok(None);
        };
        // Thinking models loop when they are decoded greedily; these are their makers' settings.
        let stop = vec![chat.markers().end.into()];
        let settings = Sampling { temperature: 0.6, top_p: 0.95, seed, stop, ..Sampling::greedy(budget) };
        let thoughts =
            self.sample(self.encode(prompt, Thinking::Begun, 1)?, settings, chat.token(chat.markers().end)).await?;
        if thoughts.finish == Finish::Length {
            return Err(Error::call(format!(
                "the model was still thinking after {} tokens",
                thoughts.completion_tokens
            )));
        }
        Ok(Some(thoughts.text))
    }

    /// `end` ends the reply too, besides the model's own end tokens.
    async fn sample(&self, tokens: Vec<u32>, mut settings: Sampling, end: Option<u32>) -> Result<Generation> {
        settings.max_tokens = settings.max_tokens.min(self.blueprint.config.context - tokens.len());
        let growth = settings.max_tokens - 1;
        let reader =
            Generate { chat: Arc::clone(self.chat()?), settings, end, prompt_tokens: tokens.len(), last: None };
        self.run(reader, tokens, 1, growth).await
    }

    fn checked(&self, tokens: Vec<u32>, what: &str) -> Result<Vec<u32>> {
        match tokens.iter().max() {
            None => Err(Error::call(format!("{what} is empty"))),
            Some(token) if *token as usize >= self.blueprint.config.vocab => {
                Err(Error::call(format!("{what} has the token {token}, which the model's weights lack")))
            }
            Some(_) => Ok(tokens),
        }
    }

    /// Runs one sequence, which may grow by `growth` tokens. `reader` gets the last `outputs` of
    /// `tokens`, and then those of the tokens it adds.
    async fn run<R: Reader + 'static>(
        &self,
        reader: R,
        tokens: Vec<u32>,
        outputs: usize,
        growth: usize,
    ) -> Result<R::Result> {
        let (workers, longest) = (self.workers()?, tokens.len() + growth);
        if let Some(capacity) = workers.iter().map(|worker| worker.capacity).find(|capacity| longest > *capacity) {
            return Err(Error::call(format!(
                "the request needs {longest} tokens of KV cache, but the memory budget holds {capacity}; raise --memory or --kv-tokens"
            )));
        }
        let ticket = self.router.route(&tokens, growth);
        let worker = &workers[ticket.worker];
        let (reply, result) = oneshot::channel();
        worker.submit(Job { task: worker::task::task(reader, reply), first_output: tokens.len() - outputs, tokens });
        result.await.unwrap_or_else(|_| Err(worker.failure()))
    }
}

impl Llm for Engine {
    fn generate(&self, prompt: Prompt, mut settings: Sampling) -> Reply<'_, Generation> {
        Box::pin(async move {
            settings.check()?;
            let thoughts = self.think(&prompt, settings.seed).await?;
            let chat = self.chat()?;
            let reply_end = chat.markers().reply_end.filter(|_| thoughts.is_some());
            settings.stop.extend(reply_end.map(String::from));
            let tokens = self.encode(&prompt, Thinking::after(thoughts.as_deref()), 1)?;
            self.sample(tokens, settings, reply_end.and_then(|end| chat.token(end))).await
        })
    }

    /// The prompt gives every choice's first token. Each longer choice is one more sequence, which
    /// finds the prompt in the prefix tree.
    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(async move {
            if choices.is_empty() {
                return Err(Error::call("`choices` is empty"));
            }
            let thoughts = self.think(&prompt, 0).await?;
            let thinking = Thinking::after(thoughts.as_deref());
            let choices = self.chat()?.encode_choices(&prompt, thinking, &choices)?;
            let choices =
                choices.into_iter().map(|choice| self.checked(choice, "a choice")).collect::<Result<Vec<_>>>()?;
            let tokens = self.encode(&prompt, thinking, choices.iter().map(Vec::len).max().unwrap_or(0))?;

            let first_tokens = Likelihoods::of(vec![choices.iter().map(|choice| choice[0]).collect()]);
            let mut sequences = vec![self.run(first_tokens, tokens.clone(), 1, 0)];
            let longer = || choices.iter().enumerate().filter(|(_, choice)| choice.len() > 1);
            for (_, choice) in longer() {
                let (fed, read) = (&choice[..choice.len() - 1], &choice[1..]);
                let reader = Likelihoods::of(read.iter().map(|token| vec![*token]).collect());
                sequences.push(self.run(reader, [&tokens, fed].concat(), fed.len(), 0));
            }
            let mut results = try_join_all(sequences).await?;
            let mut logprobs = results.remove(0);
            for ((index, _), rest) in longer().zip(results) {
                logprobs[index] += rest.iter().sum::<f64>();
            }
            Ok(Scores { logprobs, prompt_tokens: tokens.len(), written: None })
        })
    }

    fn embed(&self, prompt: Prompt) -> Reply<'_, Embedding> {
        Box::pin(async move {
            let tokens = self.encode(&prompt, Thinking::Off, 0)?;
            let prompt_tokens = tokens.len();
            Ok(Embedding { embedding: self.run(LastState::default(), tokens, 1, 0).await?, prompt_tokens })
        })
    }
}
