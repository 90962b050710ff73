//! Positions in the tables of a [`super::Catalog`]. They are dense and start at 0.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(super) u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// The default is [`TextId::EMPTY`].
    TextId;
    /// Nested ranges. The default is [`PathId::ROOT`].
    PathId;
    LocationId;
    /// The default is [`StackId::EMPTY`].
    StackId;
    ShapeId;
    ProcessId;
}

impl TextId {
    pub const EMPTY: Self = Self(0);
}

impl PathId {
    /// Outside all ranges.
    pub const ROOT: Self = Self(0);
}

impl StackId {
    pub const EMPTY: Self = Self(0);
}
