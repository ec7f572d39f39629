//! Opens one group of events.

use crate::kernel::refusal::Refusal;
use crate::kernel::{Attr, Kernel, Scope, Subject};
use crate::record::sources::Group;

/// Opens a group, disabled. With `on_exec` it starts when its subject next runs a program.
pub fn open_group<K: Kernel>(
    kernel: &K,
    group: &Group,
    scope: Scope,
    on_exec: bool,
) -> Result<Vec<K::Event>, Box<Refusal>> {
    let mut opened = Vec::new();
    for event in &group.events {
        let attr = Attr {
            // Members follow their leader.
            disabled: opened.is_empty(),
            enable_on_exec: opened.is_empty() && on_exec,
            inherit: matches!(scope.subject, Subject::Thread(_)),
            ..event.attr.clone()
        };
        let result = kernel.open_beside_guests(&attr, scope, opened.first());
        opened.push(result.map_err(|errno| Refusal { event: event.name.clone(), attr, scope, errno })?);
    }
    Ok(opened)
}
