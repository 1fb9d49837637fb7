//! A GGUF file's tensors under their transformers names.

use std::collections::HashMap;

use super::Gguf;
use super::config::ROPE_DIVISORS;
use crate::error::Result;
use crate::models::read::damaged;
use crate::models::tensor::{Entry, Format};

const OUTSIDE_LAYERS: [(&str, &str); 3] =
    [("token_embd", "model.embed_tokens"), ("output_norm", "model.norm"), ("output", "lm_head")];

/// `#` stands for each expert of a stack.
const IN_LAYERS: [(&str, &str); 18] = [
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_qkv", "self_attn.qkv_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_norm", "post_attention_layernorm"),
    ("post_attention_norm", "post_attention_layernorm"),
    ("post_ffw_norm", "post_feedforward_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
    ("ffn_gate_inp", "mlp.gate"),
    ("ffn_gate_exps", "mlp.experts.#.gate_proj"),
    ("ffn_up_exps", "mlp.experts.#.up_proj"),
    ("ffn_down_exps", "mlp.experts.#.down_proj"),
];

/// Blocks are read in place, and hold 32-bit fields at most.
const ALIGNMENT: u64 = 4;

impl Gguf {
    /// A tensor with no transformers name keeps its own, under which the layout then refuses it.
    pub(in crate::models) fn entries(&self) -> Result<HashMap<String, Entry>> {
        let ((architecture, _, interleaves), head) = (self.architecture()?, self.head_dim()? as usize);
        let mut entries = HashMap::new();
        for name in self.content.tensor_infos.keys().filter(|name| *name != ROPE_DIVISORS) {
            let mut entry = self.entry(name)?;
            let mut renamed = rename(name).unwrap_or_else(|| name.clone());
            if architecture == "phi3" {
                renamed = renamed.replace("up_proj", "gate_up_proj");
            }
            entry.interleaved =
                (interleaves && [".q_proj.", ".k_proj."].iter().any(|part| renamed.contains(part))).then_some(head);
            match entry.shape[..] {
                [experts, outputs, inputs] if renamed.contains('#') && experts < 1 << 12 => {
                    let each = entry.bytes.len() / experts;
                    for (expert, start) in entry.bytes.clone().step_by(each).enumerate() {
                        let one = Entry { bytes: start..start + each, shape: vec![outputs, inputs], ..entry.clone() };
                        entries.insert(renamed.replace('#', &expert.to_string()), one);
                    }
                }
                _ => _ = entries.insert(renamed, entry),
            }
        }
        Ok(entries)
    }

    pub(super) fn entry(&self, name: &str) -> Result<Entry> {
        let info = &self.content.tensor_infos[name];
        let (format, shape) = (info.ggml_dtype, info.shape.dims().to_vec());
        let bytes = || {
            let (width, rows) = shape.split_last().filter(|(width, _)| width.is_multiple_of(format.block_size()))?;
            let row_bytes = (width / format.block_size()).checked_mul(format.type_size())?;
            let len = rows.iter().try_fold(row_bytes, |len, count| len.checked_mul(*count))?;
            let start = self.content.tensor_data_offset.checked_add(info.offset)?;
            let fits = len > 0 && start.is_multiple_of(ALIGNMENT) && start.checked_add(len as u64)? <= self.len;
            fits.then(|| start as usize..start as usize + len)
        };
        let bytes = bytes().ok_or_else(|| damaged(&self.path, format!("`{name}` does not lie within it")))?;
        // These two are formats for activations.
        let format = if matches!(format, Format::Q8_1 | Format::Q8K) { Err(format!("{format:?}")) } else { Ok(format) };
        Ok(Entry { file: self.path.clone(), bytes, format, shape, interleaved: None, update: None })
    }
}

fn rename(name: &str) -> Option<String> {
    let (stem, kind) = name.rsplit_once('.')?;
    let find = |table: &[(&str, &'static str)], stem| table.iter().find(|(from, _)| *from == stem).map(|(_, to)| *to);
    match stem.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) {
        Some((layer, stem)) => Some(format!("model.layers.{layer}.{}.{kind}", find(&IN_LAYERS, stem)?)),
        None => Some(format!("{}.{kind}", find(&OUTSIDE_LAYERS, stem)?)),
    }
}
