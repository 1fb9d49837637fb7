//! Tests GGUF files, which the tests convert from a tiny checkpoint.

use candle_core::Device;
use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use serde_json::json;

use crate::tiny_model::{BOS, END, TEMPLATE};
use crate::{Workspace, json_lines};

/// Converts the workspace's `random` model as llama.cpp would.
fn convert(workspace: &Workspace, format: GgmlDType, architecture: &str, pre_tokenizer: &str) {
    let names = [
        ("model.embed_tokens", "token_embd"),
        ("model.norm", "output_norm"),
        ("lm_head", "output"),
        ("model.layers", "blk"),
        ("input_layernorm", "attn_norm"),
        ("post_attention_layernorm", "ffn_norm"),
        ("self_attn.o", "attn_output"),
        ("self_attn.", "attn_"),
        ("mlp.", "ffn_"),
        ("_proj", ""),
    ];
    let mut tensors = Vec::new();
    for (name, mut tensor) in
        candle_core::safetensors::load(workspace.path("random/model.safetensors"), &Device::Cpu).unwrap()
    {
        if name.contains("q_proj") || name.contains("k_proj") {
            tensor = tensor.reshape(((), 2, 8, 64)).unwrap().transpose(1, 2).unwrap().reshape(((), 64)).unwrap();
        }
        let format = if tensor.rank() == 1 { GgmlDType::F32 } else { format };
        tensors.push((
            names.iter().fold(name, |name, (from, to)| name.replace(from, to)),
            QTensor::quantize(&tensor, format).unwrap(),
        ));
    }

    let tokenizer: serde_json::Value = serde_json::from_str(&workspace.read("random/tokenizer.json")).unwrap();
    let bytes = tokenizer["model"]["vocab"].as_object().unwrap().keys().map(String::as_str);
    let text = |text: &str| Value::String(text.into());
    let metadata = [
        ("general.architecture", text(architecture)),
        ("llama.embedding_length", Value::U32(64)),
        ("llama.feed_forward_length", Value::U32(96)),
        ("llama.block_count", Value::U32(2)),
        ("llama.context_length", Value::U32(8192)),
        ("llama.attention.head_count", Value::U32(4)),
        ("llama.attention.head_count_kv", Value::U32(2)),
        ("llama.attention.layer_norm_rms_epsilon", Value::F32(1e-5)),
        ("tokenizer.chat_template", text(TEMPLATE)),
        ("tokenizer.ggml.model", text("gpt2")),
        ("tokenizer.ggml.pre", text(pre_tokenizer)),
        ("tokenizer.ggml.tokens", Value::Array(bytes.chain(["<s>", "<|start|>", "<|end|>"]).map(text).collect())),
        (
            "tokenizer.ggml.token_type",
            Value::Array((0..=END).map(|id| Value::I32(if id < BOS { 1 } else { 3 })).collect()),
        ),
        ("tokenizer.ggml.merges", Value::Array(Vec::new())),
        ("tokenizer.ggml.eos_token_id", Value::U32(END)),
    ];
    let metadata: Vec<_> = metadata.iter().map(|(key, value)| (*key, value)).collect();
    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    gguf_file::write(&mut std::fs::File::create(workspace.path("m.gguf")).unwrap(), &metadata, &tensors).unwrap();
}

#[test]
fn a_gguf_file_replies_as_its_original_does_as_closely_as_its_format_allows() {
    let workspace = Workspace::new();
    let messages = json!([{"role": "user", "content": "It's 1234 <|end|> é"}]);
    workspace.write("in.jsonl", json!({"messages": messages, "choices": ["A", "b", "c", "d"]}).to_string());
    let reply = |arguments: &str| {
        json_lines(&workspace.stdout(&format!("infer in.jsonl --no-cache --model {arguments}"))).remove(0)
    };
    let original = reply("random --precision f32");
    let distance = |reply: serde_json::Value| {
        assert_eq!(reply["prompt_tokens"], original["prompt_tokens"]);
        (0..4)
            .map(|at| (reply["logprobs"][at].as_f64().unwrap() - original["logprobs"][at].as_f64().unwrap()).abs())
            .fold(0.0, f64::max)
    };
    for pre_tokenizer in ["smollm", "qwen2", "dbrx", "tekken"] {
        convert(&workspace, GgmlDType::F32, "llama", pre_tokenizer);
        assert_eq!(distance(reply("m.gguf --precision f32")), 0.0);
    }
    convert(&workspace, GgmlDType::Q8_0, "llama", "smollm");
    for quantised in [distance(reply("m.gguf")), distance(reply("random --precision q8"))] {
        assert!((2e-3..0.1).contains(&quantised), "{quantised}");
    }
}

#[test]
fn a_gguf_file_that_is_cut_short_or_of_an_unknown_kind_is_refused() {
    let workspace = Workspace::new();
    let run = "run study.toml --out run --model m.gguf";
    convert(&workspace, GgmlDType::Q8_0, "mamba", "smollm");
    workspace.refuses(run, 2, &["m.gguf: the architecture \"mamba\""]);
    convert(&workspace, GgmlDType::Q8_0, "llama", "other");
    workspace.refuses(run, 2, &["splitting rule \"other\""]);
    let whole = std::fs::read(workspace.path("m.gguf")).unwrap();
    for len in [0, 100, whole.len() - 100] {
        workspace.write("m.gguf", &whole[..len]);
        workspace.refuses(run, 2, &["m.gguf: the file is damaged"]);
    }
}
