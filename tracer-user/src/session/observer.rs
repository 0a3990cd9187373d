//! How a caller follows a trace while it runs.

use std::sync::Arc;

use super::Target;
use crate::profile::{Detail, Profile, Trigger};

/// The methods that take a profile may take their time. The others run on the collector's thread, and must not wait.
pub trait Observer: Send {
    /// The probes are live in what was attached to.
    fn attached(&mut self, _target: &Target) {}

    /// Whether it is time for [`Self::checkpoint`]. It is not asked while profiles have taken too much time.
    fn wants(&mut self, _detail: Detail) -> bool {
        false
    }

    /// The profile so far, which another observer may have wanted.
    fn checkpoint(&mut self, _detail: Detail, _profile: &Arc<Profile>) {}

    /// The footprints whose passing triggers a report.
    fn thresholds(&self) -> Vec<u64> {
        Vec::new()
    }

    /// Whether a report has been asked for since the last call.
    fn takes_request(&mut self) -> bool {
        false
    }

    /// Whether to make a profile for [`Self::report`].
    fn wants_report(&self, _trigger: Trigger) -> bool {
        false
    }

    /// The profile at the moment of its trigger.
    fn report(&mut self, _profile: &Arc<Profile>) {}

    /// The trace is over, and its stacks are being named. That can take seconds.
    fn naming(&mut self) {}
}

/// An observer that wants to know nothing.
impl Observer for () {}

/// Several observers, which are called in order.
impl Observer for Vec<&mut dyn Observer> {
    fn attached(&mut self, target: &Target) {
        self.iter_mut().for_each(|observer| observer.attached(target));
    }

    fn wants(&mut self, detail: Detail) -> bool {
        // Each is asked, so that each can tell what has come before the profile.
        self.iter_mut().fold(false, |is_wanted, observer| observer.wants(detail) | is_wanted)
    }

    fn checkpoint(&mut self, detail: Detail, profile: &Arc<Profile>) {
        self.iter_mut().for_each(|observer| observer.checkpoint(detail, profile));
    }

    fn thresholds(&self) -> Vec<u64> {
        self.iter().flat_map(|observer| observer.thresholds()).collect()
    }

    fn takes_request(&mut self) -> bool {
        self.iter_mut().any(|observer| observer.takes_request())
    }

    fn wants_report(&self, trigger: Trigger) -> bool {
        self.iter().any(|observer| observer.wants_report(trigger))
    }

    fn report(&mut self, profile: &Arc<Profile>) {
        self.iter_mut().for_each(|observer| observer.report(profile));
    }

    fn naming(&mut self) {
        self.iter_mut().for_each(|observer| observer.naming());
    }
}
