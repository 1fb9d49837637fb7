//! Tests of `hearsay slurm` against a mock `sbatch`, and of runs on several devices.

use std::os::unix::fs::PermissionsExt;

use crate::{Output, Workspace};

/// A mock `sbatch` that runs each job at once. `scripts/slow-checks cluster` tests against real Slurm.
const SBATCH: &str = r#"#!/usr/bin/env bash
printf '%s\n' "$@" >>"$WORKSPACE/submitted"
tasks=0
[[ $* != *--array=1-2* ]] || tasks="1 2"
for task in $tasks; do SLURM_ARRAY_TASK_ID=$task bash "${!#}" >&2 || exit; done
echo '7;cluster'
"#;

#[test]
fn the_slurm_scripts_keep_odd_names_as_text_and_end_in_the_unsharded_report() {
    let workspace = Workspace::new();
    let prompt = "it's$(touch${IFS}x);\n`a`.txt";
    let out = "o'ut$HOME\"";
    workspace.write(prompt, "Be brief.");
    workspace.write("sbatch", SBATCH);
    std::fs::set_permissions(workspace.path("sbatch"), PermissionsExt::from_mode(0o755)).unwrap();
    let quoted_prompt = shlex::try_quote(prompt).unwrap();
    let quoted_out = shlex::try_quote(out).unwrap();
    let flags = format!("study.toml --model talker --prompt {quoted_prompt} --prompt plain --seed 4 --offline");
    workspace.stdout(&format!("run {flags} --out whole"));

    let mut slurm = workspace.command(&format!(
        "slurm {flags} --shards 2 --gpus h100:1 --sbatch=--comment=$(a) --out {quoted_out} --submit"
    ));
    let path = format!("{}:{}", workspace.path("").display(), std::env::var("PATH").unwrap());
    let Output { code, stdout, stderr } =
        slurm.env("PATH", path).env("WORKSPACE", workspace.path("")).output().unwrap().into();
    assert_eq!((code, stdout.as_str()), (0, "the shards are job 7\nthe merge is job 7\n"), "{stderr}");
    assert_eq!(
        workspace.read("submitted").replace('\n', " "),
        "--parsable --array=1-2 --gres=gpu:h100:1 --comment=$(a) shard.sbatch \
         --parsable --comment=$(a) --dependency=afterany:7 merge.sbatch "
    );
    assert_eq!(workspace.stdout(&format!("report {quoted_out} --json")), workspace.stdout("report whole --json"));
    assert!(workspace.path(out).join("shards/2/calls.sqlite").exists() && !workspace.path("x").exists());
    workspace.stdout("slurm study.toml --shards 2 --gpus 3 --device auto --simulator-device cuda:1 --out three");
    assert!(workspace.read("three/slurm/shard.sbatch").contains("'--device=cuda:0,cuda:2')"));
    workspace.refuses("slurm study.toml --shards 3 --out more", 2, &["too few for 3 shards"]);
}

#[test]
fn several_workers_and_a_device_for_a_role_change_no_result() {
    let one = Workspace::new();
    let several = Workspace::new();
    one.stdout("run study.toml --out run --limit 1");
    several.stdout("run study.toml --out run --limit 1 --device cpu,cpu,cpu --judge-device cpu,cpu");
    assert_eq!(several.stdout("report run --json"), one.stdout("report run --json"));
    one.refuses("run study.toml --out run --simulator-device cpu --judge-device cpu,cpu", 2, &["has a device as each"]);
    for (list, cause) in [("cuda:1,cuda:1", "named twice"), ("cpu,cuda:0", "one kind"), ("cpu,", "expected auto")] {
        let output = one.hearsay(&format!("run study.toml --out run --device {list}"));
        assert!(output.code == 2 && output.stderr.contains(cause), "{}", output.stderr);
    }
}

#[test]
fn an_array_option_goes_to_the_shards_and_never_to_the_merge() {
    let workspace = Workspace::new();
    workspace.write("sbatch", "#!/usr/bin/env bash\necho \"$*${SBATCH_ARRAY_INX:-}\" >\"${!#}.submitted\"\necho 7\n");
    std::fs::set_permissions(workspace.path("sbatch"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", workspace.path("").display(), std::env::var("PATH").unwrap());
    for array in ["--array=1-2%1", "-a1-2%1", "--array --sbatch=1-2%1", "-a --sbatch=1-2%1"] {
        let flags = format!("--shards 2 --gpus 0 --sbatch={array} --sbatch=--time=5 --out run --submit");
        let mut slurm = workspace.command(&format!("slurm study.toml {flags}"));
        assert!(slurm.env("PATH", &path).env("SBATCH_ARRAY_INX", "1-9").output().unwrap().status.success());
        assert_eq!(
            workspace.read("run/slurm/shard.sbatch.submitted"),
            "--parsable --array=1-2%1 --time=5 shard.sbatch\n"
        );
        assert_eq!(
            workspace.read("run/slurm/merge.sbatch.submitted"),
            "--parsable --time=5 --dependency=afterany:7 merge.sbatch\n"
        );
    }
}
