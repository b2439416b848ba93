//! The plain list in which new entries wait. It starts over whenever it runs empty, so a program
//! that keeps up reuses the same few cache lines.

/// Entries that a search compares before it gives up on the list.
const SCAN_LIMIT: usize = 8;

pub(super) struct List<T> {
    items: Vec<T>,
    /// The items before this have been taken.
    first: usize,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            first: 0,
        }
    }
}

impl<T: Copy> List<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Whether `push` would have to make room.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.items.len() == self.items.capacity()
    }

    /// Whether [`List::scan`] leaves items out.
    #[inline(always)]
    pub fn is_long(&self) -> bool {
        self.items.len() - self.first > SCAN_LIMIT
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if self.is_full() {
            self.make_room();
        }
        self.items.push(item);
    }

    #[cold]
    fn make_room(&mut self) {
        self.items.drain(..std::mem::take(&mut self.first));
        self.items.reserve(self.items.len() + 1);
    }

    #[inline(always)]
    pub fn get(&self, place: usize) -> Option<&T> {
        self.items.get(self.first + place)
    }

    #[inline(always)]
    pub fn items(&self) -> &[T] {
        &self.items[self.first..]
    }

    /// The place of the first item that `fits`, among the first few.
    #[inline(always)]
    pub fn scan(&self, fits: impl Fn(&T) -> bool) -> Option<usize> {
        self.items().iter().take(SCAN_LIMIT).position(fits)
    }

    #[inline(always)]
    pub fn remove(&mut self, place: usize) -> T {
        let item = self.items[self.first + place];
        if place > 0 {
            self.items
                .copy_within(self.first..self.first + place, self.first + 1);
        }
        self.remove_first(1);
        item
    }

    #[inline(always)]
    pub fn remove_first(&mut self, count: usize) {
        self.first += count;
        if self.first == self.items.len() {
            self.first = 0;
            self.items.clear();
        }
    }

    /// Takes out the items that are `unwanted`, oldest first.
    pub fn take_all(&mut self, unwanted: impl Fn(&T) -> bool) -> Vec<T> {
        self.items.drain(..std::mem::take(&mut self.first));
        self.items.extract_if(.., |item| unwanted(item)).collect()
    }

    /// Takes all items out, oldest first.
    pub fn drain(&mut self) -> impl ExactSizeIterator<Item = T> {
        let first = std::mem::take(&mut self.first);
        self.items.drain(..).skip(first)
    }
}
