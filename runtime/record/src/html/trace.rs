/// More buckets than this are merged in pairs.
const MAX_BUCKETS: usize = 500;
/// The width of a bucket until there are too many.
const FIRST_WIDTH: f64 = 1.0 / 4096.0;

/// A series of any length in bounded memory. It keeps the extremes of each stretch, so that a spike
/// of one sample still shows in an hour.
#[derive(Clone, Debug)]
pub struct Trace {
    pub(super) buckets: Vec<Bucket>,
    width: f64,
    is_broken: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bucket {
    /// Where its first sample lies.
    pub x: f64,
    pub least: f64,
    pub most: f64,
    /// Whether a gap comes before it.
    pub follows_gap: bool,
}

impl Default for Trace {
    fn default() -> Self {
        Self { buckets: Vec::new(), width: FIRST_WIDTH, is_broken: false }
    }
}

impl Trace {
    /// Adds a sample to the right of the others. One that is not finite leaves a gap.
    pub fn add(&mut self, x: f64, y: f64) {
        if !(x.is_finite() && y.is_finite()) {
            self.is_broken = true;
            return;
        }
        let follows_gap = std::mem::take(&mut self.is_broken);
        self.push(Bucket { x, least: y, most: y, follows_gap });
        while self.buckets.len() > MAX_BUCKETS {
            self.width *= 2.0;
            std::mem::take(&mut self.buckets).into_iter().for_each(|bucket| self.push(bucket));
        }
    }

    /// The least and the greatest sample, if there is any.
    pub fn range(&self) -> Option<(f64, f64)> {
        let ranges = self.buckets.iter().map(|bucket| (bucket.least, bucket.most));
        ranges.reduce(|(least, most), other| (least.min(other.0), most.max(other.1)))
    }

    fn push(&mut self, bucket: Bucket) {
        match self.buckets.last_mut() {
            Some(last) if (bucket.x / self.width) as i64 <= (last.x / self.width) as i64 => {
                (last.least, last.most) =
                    (last.least.min(bucket.least), last.most.max(bucket.most));
            }
            _ => self.buckets.push(bucket),
        }
    }
}

impl FromIterator<(f64, f64)> for Trace {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(samples: I) -> Self {
        let mut trace = Self::default();
        samples.into_iter().for_each(|(x, y)| trace.add(x, y));
        trace
    }
}

#[test]
fn one_spike_in_a_million_samples_is_kept_in_its_place() {
    let spike = |index| if index == 777_777 { 9.0 } else { 1.0 };
    let trace: Trace =
        (0..1_000_000).map(|index| (f64::from(index) / 500.0, spike(index))).collect();
    assert!((MAX_BUCKETS / 2..=MAX_BUCKETS).contains(&trace.buckets.len()));
    let peaks: Vec<_> = trace.buckets.iter().filter(|bucket| bucket.most == 9.0).collect();
    assert!(peaks.len() == 1 && (1555.554 - peaks[0].x).abs() <= trace.width, "{peaks:?}");
}
