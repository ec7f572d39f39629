//! The mean of a few measurements, with Student's interval.

use std::f64::consts::FRAC_PI_2;

/// The mean of independent measurements, and how far they scatter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mean {
    /// The arithmetic mean.
    pub value: f64,
    /// How many measurements there were.
    pub count: usize,
    /// The sum of their squared distances from the mean.
    pub squares: f64,
}

impl Mean {
    /// The mean of these values, if there are any.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values: Vec<f64> = values.into_iter().collect();
        if values.is_empty() {
            return None;
        }
        let value = values.iter().sum::<f64>() / values.len() as f64;
        Some(Self { value, count: values.len(), squares: values.iter().map(|each| (each - value).powi(2)).sum() })
    }

    /// Half the width of an interval that misses the true mean with probability `risk`. It needs two measurements.
    pub fn margin(&self, risk: f64) -> Option<f64> {
        let freedom = self.count.saturating_sub(1);
        Some(student_t(risk, freedom)? * (self.squares / freedom as f64 / self.count as f64).sqrt())
    }
}

/// The `t` for which Student's distribution lies outside `-t..t` with probability `risk`.
pub fn student_t(risk: f64, degrees_of_freedom: usize) -> Option<f64> {
    if degrees_of_freedom == 0 {
        return None;
    }
    // With t = sqrt(freedom) * tan(angle), the search has a finite range.
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..50 {
        let angle = f64::midpoint(low, high);
        if 1.0 - probability_within(angle, degrees_of_freedom) > risk {
            low = angle;
        } else {
            high = angle;
        }
    }
    Some((degrees_of_freedom as f64).sqrt() * high.tan())
}

/// For whole degrees of freedom, the distribution is a finite series in the cosine of the angle.
fn probability_within(angle: f64, degrees_of_freedom: usize) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    let is_odd = degrees_of_freedom % 2 == 1;
    let mut term = if is_odd { cosine } else { 1.0 };
    let mut sum = 0.0;
    for power in (usize::from(is_odd)..degrees_of_freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sine * sum) / FRAC_PI_2 } else { sine * sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_match_the_printed_tables() {
        for (risk, freedom, expected) in
            [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.05, 5, 2.571), (0.01, 10, 3.169), (0.001, 29, 3.659)]
        {
            let t = student_t(risk, freedom).unwrap();
            assert!((t - expected).abs() < 0.001, "{risk}, {freedom}: {t}");
        }
    }

    #[test]
    fn one_measurement_has_no_interval() {
        assert_eq!(Mean::of([]), None);
        assert_eq!(Mean::of([3.0]).unwrap().margin(0.05), None);
        assert!((Mean::of([1.0, 2.0, 3.0]).unwrap().margin(0.05).unwrap() - 2.484).abs() < 0.001);
    }
}
