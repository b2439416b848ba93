//! What never changes about a sequence of calls.

use std::sync::Arc;

use super::call::Signature;
use super::common::Collectives;
use super::failure::Witness;
use super::layout::Layout;
use super::members::Members;
use super::tag::{Kind, Tag};
use crate::types::envelope::Envelope;

/// One member's view of a group, and which of the group's sequences it is.
#[derive(Clone)]
pub struct Party {
    pub common: Arc<Collectives>,
    pub members: Arc<dyn Members>,
    pub layout: Arc<Layout>,
    pub context: u64,
    pub kind: Kind,
    /// Whether it lasts as long as the job, so that a board is soon worth its cost.
    pub is_lasting: bool,
}

impl Party {
    /// That of this member's sends.
    pub(super) fn envelope(&self, tag: Tag) -> Envelope {
        Envelope {
            context: self.context,
            source: self.members.source(self.layout.rank),
            tag: tag.encode(),
        }
    }

    pub(super) fn witness(&self, signature: Signature) -> Witness<'_> {
        Witness {
            members: &*self.members,
            rank: self.layout.rank,
            signature,
        }
    }
}
