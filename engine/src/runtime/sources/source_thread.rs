//! A source thread's loop: obeys commands, has its poller read between them, and sleeps when there is
//! nothing to read.

use std::{sync::Arc, thread, time::Instant};

use crossbeam_channel::Receiver;

use super::{
    partition::PartitionReader,
    poller::{AfterTurn, Poller},
    positions::save_partitions,
};
use crate::{
    runtime::{Barrier, Ending, Pace, Signal, ThreadContext, control::Command},
    source::Flow,
    status::{Activity, PartitionState},
};

pub(super) struct SourceThread {
    context: ThreadContext,
    commands: Receiver<Command>,
    poller: Poller,
    /// Whether it will read no more. It still takes part in checkpoints until the job is over.
    is_finished: bool,
    /// As in its source's plan.
    is_background: bool,
}

impl SourceThread {
    pub fn new(
        context: ThreadContext,
        commands: Receiver<Command>,
        poller: Poller,
        is_background: bool,
    ) -> Self {
        Self { context, commands, poller, is_finished: false, is_background }
    }

    pub fn run(mut self) {
        let control = Arc::clone(&self.context.control);
        control.guard(self.context.meter.node, || self.work());
        let error = control.lock().error.clone();
        if let Some(error) = error {
            self.poller.partitions.iter_mut().for_each(|partition| partition.source.abort(&error));
        }
    }

    fn work(&mut self) {
        self.signal(Signal::Open);
        while !self.context.control.is_halted() {
            match self.commands.try_recv().ok() {
                Some(Command::Checkpoint(barrier)) => self.checkpoint(barrier),
                Some(Command::Commit) => self.commit(),
                Some(Command::End(ending)) => self.end(ending),
                Some(Command::Exit) => return self.signal(Signal::Close),
                None if self.is_finished => self.sleep(None),
                None if self.context.control.gates.is_overrun() => self.wait_for_result_readers(),
                None => match self.poller.turn() {
                    AfterTurn::Continue => {}
                    AfterTurn::Sleep(deadline) => self.sleep(deadline),
                    AfterTurn::Finish => self.finish(),
                },
            }
        }
    }

    /// Sends the barrier after all that has been read, and saves where each partition stands.
    fn checkpoint(&mut self, barrier: Barrier) {
        self.poller.output.emit();
        self.signal(Signal::Barrier(barrier));
        let ThreadContext { control, meter, .. } = &self.context;
        if control.is_durable() {
            save_partitions(&mut self.poller.partitions, meter.node, control);
        }
        // This counts the thread as saved, and blocks until the coordinator releases the barrier.
        self.context.wait_at(barrier);
    }

    /// Tells the sources, and any sink on this thread, that the checkpoint is stored.
    fn commit(&mut self) {
        self.poller.partitions.iter_mut().for_each(PartitionReader::commit);
        self.signal(Signal::Commit);
        self.context.control.confirm_commit();
    }

    /// Stops or drains: closes the sources, and reads what they had accepted.
    fn end(&mut self, ending: Ending) {
        if self.is_finished {
            return;
        }
        let Poller { partitions, output, .. } = &mut self.poller;
        // Close all first. A partition that was restored as ended is read too, so that its end goes on.
        let mut to_read = Vec::new();
        for (slot, partition) in partitions.iter_mut().enumerate() {
            if !output.has_ended(slot) && (partition.close() || partition.has_ended) {
                to_read.push(slot);
            }
        }
        for slot in to_read {
            while !self.context.control.is_halted() && self.poller.read(slot).flow == Flow::More {}
        }

        let Poller { partitions, output, .. } = &mut self.poller;
        output.emit();
        if ending == Ending::Drain && output.open_partitions() > 0 {
            for (slot, partition) in partitions.iter_mut().enumerate() {
                partition.drain(output, slot);
            }
            output.drain();
        }
        for (slot, partition) in self.poller.partitions.iter().enumerate() {
            let state =
                if partition.has_ended { PartitionState::Ended } else { PartitionState::Quiet };
            self.poller.publish(slot, state);
        }
        self.finish();
    }

    /// Tells the coordinator that this thread will read no more.
    fn finish(&mut self) {
        self.signal(Signal::Tick { now: Instant::now(), pace: Pace::Quiet });
        self.is_finished = true;
        let control = &self.context.control;
        let was_last_in_foreground = control.update(|state| {
            state.finished_source_threads += 1;
            if self.is_background {
                return false;
            }
            state.is_cut_short |= self.poller.output.open_partitions() > 0;
            state.foreground_source_threads -= 1;
            state.foreground_source_threads == 0
        });
        if was_last_in_foreground {
            // No record is left to see what the threads in the background read.
            control.update_and_wake(|state| state.command(Command::End(Ending::Stop)));
        }
    }

    fn sleep(&mut self, deadline: Option<Instant>) {
        // A blocking send may have consumed an unpark, so check every reason to wake again.
        let has_work = self.poller.check_for_work() && !self.is_finished;
        if has_work || self.is_interrupted() {
            return;
        }
        let is_paused = self.poller.has_paused() && !self.is_finished;
        let activity = if is_paused { Activity::Paused } else { Activity::Waiting };
        self.context.spend(activity, || match deadline {
            Some(deadline) => {
                thread::park_timeout(deadline.saturating_duration_since(Instant::now()))
            }
            None => thread::park(),
        });
    }

    /// A checkpoint has let a queue of results overfill, so this reads nothing until that is read.
    fn wait_for_result_readers(&self) {
        let gates = &self.context.control.gates;
        self.context.spend(Activity::InSink, || gates.wait_until_open(|| self.is_interrupted()));
    }

    fn is_interrupted(&self) -> bool {
        !self.commands.is_empty() || self.context.control.is_halted()
    }

    fn signal(&mut self, signal: Signal) {
        self.poller.output.downstream.signal(signal);
    }
}
