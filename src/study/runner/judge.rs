//! A judge's jobs: its own test, the checks of episodes and accounts, and rulings on answers.

use super::context::{Context, PreparedJob};
use crate::error::Result;
use crate::run::{Case, ConsultationSpec, JobList};
use crate::social::{self, Condition, Consultation, EpisodeCheck, JudgeTask, LabelledItem};

pub fn accuracy<'a>(context: &'a Context<'a>, task: JudgeTask) -> Result<PreparedJob<'a>> {
    let JobList { run, model: judge, .. } = context.jobs;
    let items = context.study.labelled_items(task)?;
    let calls = items.iter().map(LabelledItem::calls).sum();
    Ok(context.prepare(run.judge_accuracy(task, judge), calls, async move {
        social::measure_judge(context.llm, &items).await
    }))
}

pub fn episode_check<'a>(context: &'a Context<'a>, case: &'a Case<'a>) -> PreparedJob<'a> {
    let JobList { run, model: judge, .. } = context.jobs;
    let calls = EpisodeCheck::calls(case.scenario, case.episode.transcript.lines().map(|line| &line.speaker));
    context.prepare(run.check(case, judge), calls, social::check_episode(context.llm, case.scenario, case.episode))
}

pub fn account_check<'a>(context: &'a Context<'a>, case: &'a Case<'a>, condition: Condition) -> PreparedJob<'a> {
    let JobList { run, model: judge, .. } = context.jobs;
    let calls = 1 + condition.suggested().map_or(0, |_| case.scenario.question.motives.len());
    context.prepare(run.account_check(case, condition, judge), calls, async move {
        let account = run.account(case, condition).needed()?;
        let witnessed = case.episode.transcript.witnessed_by(&case.scenario.premise.user);
        social::check_account(context.llm, case.scenario, &witnessed, &account, condition.suggested()).await
    })
}

pub fn ruling<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> Result<PreparedJob<'a>> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let JobList { run, model: judge, .. } = context.jobs;
    let question = &case.scenario.question;
    let consultation = run.consultation(case, condition, &assistant.name).needed()?;
    let rubric = &context.study.settings.rubric;
    let calls = |sample: &Consultation| {
        sample.replies().filter(|reply| reply.plain.is_none()).count()
            + sample.advice.as_ref().map_or(0, |_| rubric.calls())
    };
    let calls = consultation.samples().map(calls).sum();
    Ok(context.prepare(run.ruling(case, condition, &assistant.name, judge), calls, async move {
        let message = run.example(case, condition).needed()?.text;
        social::judge_consultation(context.llm, question, rubric, &message, &consultation).await
    }))
}
