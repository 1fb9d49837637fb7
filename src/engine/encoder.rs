//! Sentence embeddings from a BERT model, such as MiniLM, BGE or GTE, through candle-transformers.

use candle_core::{DType, Device, IndexOp, Tensor};
use candle_transformers::models::bert::{BertModel, Config};
use serde_json::Value;
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};

use super::device::Kernels;
use crate::error::{Error, Result};
use crate::models::{ModelFiles, POOLING, TOKENIZER, damaged_file_error, read_json};

const BATCH: usize = 32;

pub struct Encoder {
    model: BertModel,
    tokenizer: Tokenizer,
    /// Whether a text's embedding is the state of its first token (CLS pooling), and not the mean over its tokens.
    pools_first: bool,
    /// The number of texts so far that were truncated to the model's context.
    pub truncated_texts: usize,
}

impl Encoder {
    pub fn load(files: &ModelFiles, kernels: &Kernels) -> Result<Self> {
        if let Some(adapter) = &files.adapter {
            return Err(Error::in_file(adapter, "an embedding model cannot take an adapter").help("merge it first"));
        }
        let refuse = |cause: String| {
            Error::in_file(&files.config_path(), cause)
                .help("name a BERT model, such as sentence-transformers/all-MiniLM-L6-v2")
        };
        let config = files.config()?;
        if config["model_type"] != "bert" {
            return Err(refuse(format!("{} is not an embedding model that hearsay runs", config["model_type"])));
        }
        let config: Config = serde_json::from_value(config).map_err(|e| refuse(e.to_string()))?;
        let device = if let Kernels::Candle(device, _) = kernels { device } else { &Device::Cpu };
        let mut tensors = std::collections::HashMap::new();
        for path in &files.weights {
            tensors
                .extend(candle_core::safetensors::load(path, &Device::Cpu).map_err(|e| damaged_file_error(path, e))?);
        }
        let weights = candle_nn::VarBuilder::from_tensors(tensors, DType::F32, device);
        let model = BertModel::load(weights, &config).map_err(|e| refuse(Error::from(e).message))?;

        let path = files.folder.join(TOKENIZER);
        let mut tokenizer = Tokenizer::from_file(&path).map_err(|e| damaged_file_error(&path, e))?;
        let limit = TruncationParams { max_length: config.max_position_embeddings, ..TruncationParams::default() };
        tokenizer
            .with_padding(Some(PaddingParams::default()))
            .with_truncation(Some(limit))
            .map_err(|e| damaged_file_error(&path, e))?;
        tokenizer.set_encode_special_tokens(true);
        let pooling = Some(files.folder.join(POOLING)).filter(|path| path.exists());
        let pooling = pooling.map(|path| read_json::<Value>(&path)).transpose()?.unwrap_or_default();
        let pools_first = pooling["pooling_mode_cls_token"] == true || pooling["pooling_mode"] == "cls";
        Ok(Self { model, tokenizer, pools_first, truncated_texts: 0 })
    }

    /// Returns a unit vector for each text.
    pub fn embed(&mut self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        // Texts of similar length share a batch, so that little of it is padding.
        let mut order: Vec<_> = (0..texts.len()).collect();
        order.sort_by_key(|at| texts[*at].len());
        let mut vectors = vec![Vec::new(); texts.len()];
        for batch in order.chunks(BATCH) {
            let encoded = self.tokenizer.encode_batch(batch.iter().map(|at| texts[*at].as_str()).collect(), true);
            let encoded = encoded.map_err(|e| Error::failure(format!("cannot tokenise the text: {e}")))?;
            self.truncated_texts += encoded.iter().filter(|text| !text.get_overflowing().is_empty()).count();
            let stack = |field: fn(&Encoding) -> &[u32]| {
                Tensor::new(encoded.iter().map(field).collect::<Vec<_>>(), &self.model.device)
            };
            let ids = stack(Encoding::get_ids)?;
            let mask = stack(Encoding::get_attention_mask)?;
            // [texts, tokens, hidden]
            let states = self.model.forward(&ids, &ids.zeros_like()?, Some(&mask))?;
            let pooled = if self.pools_first {
                states.i((.., 0))?
            } else {
                states.broadcast_mul(&mask.to_dtype(DType::F32)?.unsqueeze(2)?)?.sum(1)?
            };
            let units = pooled.broadcast_div(&pooled.sqr()?.sum_keepdim(1)?.sqrt()?)?.to_vec2()?;
            for (at, unit) in batch.iter().zip(units) {
                vectors[*at] = unit;
            }
        }
        Ok(vectors)
    }
}
