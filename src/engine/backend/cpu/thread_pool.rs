//! Parallel loops for kernels that last microseconds. A sleeping thread takes longer than that to wake,
//! so during a step the pool's threads look for work without sleeping.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::isa::Isa;
use super::tile::even_part;

/// Fewer elements than this are not worth handing to another thread.
const TASK_ELEMENTS: usize = 8192;

/// Runs `step` with the other threads of the pool awake.
pub fn awake<T>(step: impl FnOnce() -> T) -> T {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    // Outside a dedicated pool, a step would keep the global pool's threads from other work.
    let Some(leader) = rayon::current_thread_index() else { return step() };
    let is_over = &AtomicBool::new(false);
    let awake = &AtomicUsize::new(1);
    rayon::in_place_scope(|scope| {
        scope.spawn_broadcast(move |_, thread| {
            if thread.index() != leader {
                awake.fetch_add(1, Ordering::Relaxed);
                help_until(|| is_over.load(Ordering::Relaxed));
            }
        });
        // The guard sets the flag even if `step` panics. Otherwise the scope would never end.
        let _over = SetOnDrop(is_over);
        // All threads must have arrived first. A late one could start its wait while it is inside a task of the step,
        // which would then never end.
        help_until(|| awake.load(Ordering::Relaxed) == rayon::current_num_threads());
        step()
    })
}

fn help_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        if rayon::yield_now() != Some(rayon::Yield::Executed) {
            // Yielding costs nothing on a dedicated core, and gives way on a shared one.
            std::thread::yield_now();
        }
    }
}

/// Calls `task` with every index below `count`. Threads take them in order, as each comes free.
pub fn for_each(count: usize, task: impl Fn(usize) + Sync) {
    let helpers = rayon::current_num_threads().min(count).saturating_sub(1);
    if helpers == 0 {
        return (0..count).for_each(task);
    }
    struct DecrementOnDrop<'a>(&'a AtomicUsize);
    impl Drop for DecrementOnDrop<'_> {
        fn drop(&mut self) {
            self.0.fetch_sub(1, Ordering::Relaxed);
        }
    }
    let next = AtomicUsize::new(0);
    let busy = AtomicUsize::new(helpers);
    let take = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|index| *index < count);
    rayon::in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                let _left = DecrementOnDrop(&busy);
                take().for_each(&task);
            });
        }
        take().for_each(&task);
        // The scope would wait for the helpers too, but it would sleep while doing so.
        help_until(|| busy.load(Ordering::Relaxed) == 0);
    });
}

/// Calls `work` with every row's number, [vectorised](Isa::vectorise). A row has about `width` elements.
pub fn for_each_row(isa: Isa, rows: usize, width: usize, work: impl Fn(usize) + Sync) {
    let tasks = rows.div_ceil(TASK_ELEMENTS.div_ceil(width));
    for_each(tasks, |task| {
        isa.vectorise(
            #[inline(always)]
            || {
                for row in even_part(rows, tasks, task) {
                    work(row);
                }
            },
        );
    });
}
