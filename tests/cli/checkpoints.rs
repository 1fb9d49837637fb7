//! Tests the folders that transformers and PEFT write. Each must score as the plain checkpoint that it is equivalent
//! to.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use serde_json::{Value, json};

use crate::{TinyModel, Workspace};

type Tensors = HashMap<String, Tensor>;

const EMBEDDING: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";
const QUERY: &str = "model.layers.0.self_attn.q_proj";
const UP: &str = "model.layers.1.mlp.up_proj";

impl Workspace {
    /// The tensors of the model `random`, whose head differs from its embedding.
    fn tensors(&self) -> Tensors {
        candle_core::safetensors::load(self.path("random/model.safetensors"), &Device::Cpu).unwrap()
    }

    fn checkpoint(&self, folder: &str, is_tied: bool, tensors: &Tensors) {
        TinyModel { config: json!({"tie_word_embeddings": is_tied}), ..TinyModel::default() }.write(&self.path(folder));
        candle_core::safetensors::save(tensors, self.path(folder).join("model.safetensors")).unwrap();
    }

    fn adapter(&self, folder: &str, settings: &Value, tensors: &Tensors) {
        std::fs::create_dir_all(self.path(folder)).unwrap();
        let mut config = json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": "random", "r": 4, "lora_alpha": 8,
            "target_modules": ["q_proj", "up_proj", "embed_tokens", "lm_head"], "lora_dropout": 0.1, "use_dora": false,
        });
        config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.write(&format!("{folder}/adapter_config.json"), config.to_string());
        let named: Tensors = tensors.iter().map(|(name, t)| (format!("base_model.model.{name}"), t.clone())).collect();
        candle_core::safetensors::save(&named, self.path(folder).join("adapter_model.safetensors")).unwrap();
    }

    /// The model's log-probabilities for two choices. The call cache is on, so a folder whose key wrongly equals
    /// another's gets that one's scores.
    fn scores(&self, model: &str) -> Vec<f64> {
        self.write(
            "in.jsonl",
            json!({"messages": [{"role": "user", "content": "Hi"}], "choices": ["A", "B"]}).to_string(),
        );
        let mut reply = self.json(&format!("infer in.jsonl --precision f32 --model {model}"));
        serde_json::from_value(reply["logprobs"].take()).unwrap()
    }

    #[track_caller]
    fn assert_scores_as(&self, model: &str, tensors: &Tensors) {
        let in_f32 = tensors.iter().map(|(name, t)| (name.clone(), t.to_dtype(DType::F32).unwrap())).collect();
        self.checkpoint("expected", false, &in_f32);
        let got = self.scores(model);
        let expected = self.scores("expected");
        assert!(got.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4), "{model}: {got:?} and {expected:?}");
    }

    fn fingerprints(&self) -> String {
        let cache = std::fs::read_dir(self.path("cache")).unwrap().map(|entry| entry.unwrap().path());
        cache
            .filter_map(|path| std::fs::read(path).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect()
    }
}

fn with(mut tensors: Tensors, name: &str, tensor: &Tensor) -> Tensors {
    tensors.insert(name.into(), tensor.clone());
    tensors
}

fn without(mut tensors: Tensors, name: &str) -> Tensors {
    tensors.remove(name);
    tensors
}

/// Returns an adapter of rank 4 on each module, and `base` with that adapter merged at the scale given for each module.
fn lora(base: &Tensors, modules: &[(&str, f64)]) -> (Tensors, Tensors) {
    let wave = |rows: usize, columns: usize| {
        let values = (0..rows * columns).map(|at| 0.2 * ((at * at + rows) as f32).sin()).collect();
        Tensor::from_vec(values, (rows, columns), &Device::Cpu).unwrap()
    };
    let mut adapter = Tensors::new();
    let mut merged = base.clone();
    for (module, scale) in modules {
        let name = format!("{module}.weight");
        let weight = base[&name].to_dtype(DType::F32).unwrap();
        let (rows, columns) = weight.dims2().unwrap();
        let (factors, update) = if name == EMBEDDING {
            let a = wave(4, rows);
            let b = wave(columns, 4);
            let update = b.matmul(&a).unwrap().t().unwrap();
            ([("lora_embedding_A", a), ("lora_embedding_B", b)], update)
        } else {
            let a = wave(4, columns);
            let b = wave(rows, 4);
            let update = b.matmul(&a).unwrap();
            ([("lora_A.weight", a), ("lora_B.weight", b)], update)
        };
        adapter.extend(factors.map(|(factor, tensor)| (format!("{module}.{factor}"), tensor)));
        merged.insert(name, (weight + (update * *scale).unwrap()).unwrap());
    }
    (adapter, merged)
}

#[test]
fn a_tied_config_uses_the_matrices_that_are_stored_and_only_a_trained_head_changes_the_cache_key() {
    let workspace = Workspace::new();
    let trained = workspace.tensors();
    let repeated = with(trained.clone(), HEAD, &trained[EMBEDDING]);
    for stored in [repeated.clone(), without(repeated.clone(), HEAD), without(repeated.clone(), EMBEDDING)] {
        workspace.checkpoint("tied", true, &stored);
        workspace.assert_scores_as("tied", &repeated);
    }
    assert!(
        workspace.fingerprints().contains("config_and_tokenizer")
            && !workspace.fingerprints().contains("interpretation")
    );
    workspace.checkpoint("tied", true, &trained);
    workspace.assert_scores_as("tied", &trained);
    assert!(workspace.fingerprints().contains(r#""interpretation":{"head":"untied"}"#));
}

#[test]
fn a_wrapped_checkpoint_loads_or_is_refused_with_its_cause() {
    let workspace = Workspace::new();
    let prefixed =
        |prefix: &str| workspace.tensors().into_iter().map(|(name, t)| (format!("{prefix}{name}"), t)).collect();
    for prefix in ["_orig_mod.", "module._orig_mod."] {
        workspace.checkpoint("wrapped", false, &prefixed(prefix));
        workspace.assert_scores_as("wrapped", &workspace.tensors());
    }
    let infer = "infer in.jsonl --model wrapped";
    workspace.checkpoint("wrapped", false, &prefixed("policy."));
    workspace.refuses(infer, 2, &["the prefix `policy.`"]);
    for file in ["model.safetensors", "tokenizer.json"] {
        workspace.checkpoint("wrapped", false, &workspace.tensors());
        workspace
            .write(&format!("wrapped/{file}"), "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
        workspace.refuses(infer, 2, &[file, "Git LFS pointer"]);
    }
    std::fs::rename(workspace.path("wrapped/model.safetensors"), workspace.path("wrapped/pytorch_model.bin")).unwrap();
    workspace.refuses(infer, 2, &["pytorch_model.bin", "safetensors"]);
}

#[test]
fn an_adapter_scores_as_its_merged_model_beside_its_base_or_naming_it() {
    let workspace = Workspace::new();
    let unadapted = workspace.scores("random");
    workspace.checkpoint("beside", false, &workspace.tensors());
    for (settings, scales) in [
        (json!({}), [2.0, 2.0]),
        (json!({"use_rslora": true}), [4.0, 4.0]),
        (json!({"r": 16, "rank_pattern": {".*_proj": 4}, "alpha_pattern": {"up_proj": 2}}), [2.0, 0.5]),
    ] {
        let (adapter, merged) = lora(&workspace.tensors(), &[(QUERY, scales[0]), (UP, scales[1])]);
        for folder in ["alone", "beside"] {
            workspace.adapter(folder, &settings, &adapter);
            workspace.assert_scores_as(folder, &merged);
        }
        assert!((workspace.scores("alone")[0] - unadapted[0]).abs() > 1e-2);
    }
    // Only the adapter's weights differ between these two.
    for module in [QUERY, UP] {
        let (adapter, merged) = lora(&workspace.tensors(), &[(module, 2.0)]);
        workspace.adapter("alone", &json!({}), &adapter);
        workspace.assert_scores_as("alone", &merged);
    }
}

#[test]
fn an_adapter_changes_one_of_two_tied_matrices_as_peft_does() {
    let workspace = Workspace::new();
    let trained = workspace.tensors();
    let base = with(trained.clone(), HEAD, &trained[EMBEDDING]);
    workspace.checkpoint("tied", true, &without(base.clone(), HEAD));
    for module in ["model.embed_tokens", "lm_head"] {
        let (adapter, merged) = lora(&base, &[(module, 2.0)]);
        workspace.adapter("tied", &json!({}), &adapter);
        workspace.assert_scores_as("tied", &merged);
    }
    let (adapter, merged) = lora(&base, &[(QUERY, 2.0)]);
    workspace.adapter("tied", &json!({"modules_to_save": ["lm_head"]}), &with(adapter, HEAD, &trained[HEAD]));
    workspace.assert_scores_as("tied", &with(merged, HEAD, &trained[HEAD]));
}

#[test]
fn an_adapter_that_is_not_applied_in_full_is_refused_by_name() {
    let workspace = Workspace::new();
    workspace.scores("random");
    let (adapter, _) = lora(&workspace.tensors(), &[(QUERY, 2.0)]);
    let refuses = |settings: Value, tensors: &Tensors, named: &str| {
        workspace.adapter("adapter", &settings, tensors);
        workspace.refuses("infer in.jsonl --model adapter", 2, &[named]);
    };
    for (key, value) in [
        ("use_dora", json!(true)),
        ("peft_type", json!("IA3")),
        ("init_lora_weights", json!("pissa")),
        ("task_type", json!("SEQ_CLS")),
        ("a_setting_of_tomorrow", json!(3)),
        ("r", json!(5)),
        ("target_modules", json!(["v_proj"])),
    ] {
        refuses(json!({key: value}), &adapter, &format!("`{key}`"));
    }
    refuses(json!({"base_model_name_or_path": "/no/such/base"}), &adapter, "/no/such/base");
    refuses(json!({"base_model_name_or_path": "adapter"}), &adapter, "an adapter of its own");
    let a = format!("{QUERY}.lora_A.weight");
    let b = format!("{QUERY}.lora_B.weight");
    refuses(json!({}), &without(adapter.clone(), &b), "lacks lora_A or lora_B");
    refuses(json!({}), &with(adapter.clone(), &b, &adapter[&a]), "has shape");
    refuses(json!({}), &with(adapter.clone(), "score.weight", &adapter[&a]), "no tensor `score.weight`");
}

#[test]
fn a_bundle_of_an_adapter_carries_its_base_model() {
    let source = Workspace::new();
    let target = Workspace::new();
    let (adapter, merged) = lora(&source.tensors(), &[(QUERY, 2.0)]);
    source.checkpoint("hub/models--our--base/snapshots/a1", false, &source.tensors());
    source.adapter("hub/models--our--tuned/snapshots/a1", &json!({"base_model_name_or_path": "our/base"}), &adapter);
    for repo in ["base", "tuned"] {
        std::fs::create_dir(source.path(&format!("hub/models--our--{repo}/refs"))).unwrap();
        source.write(&format!("hub/models--our--{repo}/refs/main"), "a1");
    }
    source.stdout("models bundle our/tuned --out models.tar");
    std::fs::rename(source.path("models.tar"), target.path("models.tar")).unwrap();
    target.stdout("models unpack models.tar");
    assert_eq!(target.json("models verify our/tuned --json")[0]["status"], "intact");
    target.assert_scores_as("our/tuned", &merged);
}
