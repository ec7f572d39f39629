//! Group keys with named, typed fields. The loops that add samples up still see only `u64` columns.

use crate::model::ids::{CpuId, NodeId, VirtAddr};
use crate::model::name::Name;
use crate::model::sample::{Access, Column, Level, Op, Pattern, Reach, Snoop, Tlb, Wait, to_id};
use crate::model::topology::Locality;

/// A type that a column's number can stand for.
pub trait FromColumn {
    /// What `raw` stands for.
    fn from_column(raw: u64) -> Self;
}

/// The values of some columns, as a struct that [`group_key!`](crate::group_key) declares. Two keys in a tuple are a
/// key too.
pub trait GroupKey: Sized {
    /// The columns that it reads.
    fn columns() -> Vec<Column>;
    /// Makes the key, calling `next` once for each of [`Self::columns`].
    fn read(next: &mut impl FnMut() -> u64) -> Self;
}

/// Declares a struct that is a [`GroupKey`]. Each field names its type and the column that it comes from.
///
/// ```
/// # use memlat_analysis::model::ids::NodeId;
/// # use memlat_analysis::model::sample::{Batch, Column, from_id};
/// # use memlat_analysis::query::{Query, Scan};
/// memlat_analysis::group_key! {
///     struct Route {
///         from: Option<NodeId> = CpuNode,
///         home: Option<NodeId> = Home,
///     }
/// }
/// # let mut batch = Batch::default();
/// # batch.push(&[(Column::Home, from_id(Some(NodeId(3))))]);
/// # let recording = memlat_analysis::Recording::in_memory(Default::default(), Vec::new(), [&batch]);
/// let [groups] = Scan::of(&recording).run([Query::of::<Route>()]);
/// let (route, sums) = groups.typed::<Route>().next().unwrap();
/// assert_eq!((route.from, route.home, sums.samples), (None, Some(NodeId(3)), 1));
/// ```
#[macro_export]
macro_rules! group_key {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty = $column:ident),+ $(,)?
        }
    )+) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $visibility struct $name {
            $($(#[$field_attribute])* $field_visibility $field: $type),+
        }

        impl $crate::query::GroupKey for $name {
            fn columns() -> Vec<$crate::model::sample::Column> {
                vec![$($crate::model::sample::Column::$column),+]
            }

            #[inline]
            fn read(next: &mut impl FnMut() -> u64) -> Self {
                Self { $($field: $crate::query::FromColumn::from_column(next())),+ }
            }
        }
    )+};
}

impl GroupKey for () {
    fn columns() -> Vec<Column> {
        Vec::new()
    }

    fn read(_: &mut impl FnMut() -> u64) -> Self {}
}

impl<A: GroupKey, B: GroupKey> GroupKey for (A, B) {
    fn columns() -> Vec<Column> {
        [A::columns(), B::columns()].concat()
    }

    #[inline]
    fn read(next: &mut impl FnMut() -> u64) -> Self {
        (A::read(next), B::read(next))
    }
}

/// A value of [`Column::Process`] or [`Column::Thread`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    /// The process or thread id.
    pub id: Option<u32>,
    /// Its last name.
    pub name: Option<Name>,
}

macro_rules! from_column {
    ($($type:ty => |$raw:ident| $value:expr;)*) => {$(
        impl FromColumn for $type {
            #[inline]
            fn from_column($raw: u64) -> Self {
                $value
            }
        }
    )*};
}

from_column! {
    u64 => |raw| raw;
    usize => |raw| raw as usize;
    bool => |raw| raw != 0;
    Access => |raw| Access(raw);
    Task => |raw| Task { id: to_id(raw >> 32), name: Name::from_column(raw) };
    // A pid, tid or rank.
    Option<u32> => |raw| to_id(raw);
    Option<NodeId> => |raw| to_id(raw).map(NodeId);
    Option<CpuId> => |raw| to_id(raw).map(CpuId);
    // An address as it is. A page or a line holds its address plus 1, so read those as `u64`.
    Option<VirtAddr> => |raw| (raw != 0).then_some(VirtAddr(raw));
    Option<Name> => |raw| Name::from_column(raw);
    Option<Op> => |raw| Op::from_repr(raw);
    Option<Level> => |raw| Level::from_repr(raw);
    Option<Snoop> => |raw| Snoop::from_repr(raw);
    Option<Tlb> => |raw| Tlb::from_repr(raw);
    Option<Pattern> => |raw| Pattern::from_repr(raw);
    Option<Wait> => |raw| Wait::from_repr(raw);
    Option<Reach> => |raw| Reach::from_repr(raw);
    Option<Locality> => |raw| to_id(raw).and_then(|id| Locality::from_repr(id as usize));
}
