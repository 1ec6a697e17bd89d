use crate::counters::scaling::{Rate, Reading, Total};

/// The times are in milliseconds.
fn reading(count: u64, enabled: u64, running: u64) -> Reading {
    Reading {
        count,
        enabled: enabled * 1_000_000,
        running: running * 1_000_000,
    }
}

#[test]
fn a_rate_is_of_the_time_on_a_counter_and_stands_for_a_while_without_one() {
    let mut rate = Rate::default();
    for (reading, fresh, expected) in [
        (reading(0, 0, 0), false, None),
        (reading(0, 4, 0), false, None),
        (reading(100, 8, 1), true, Some(100_000.0)),
        (reading(100, 12, 1), false, Some(100_000.0)),
        (reading(100, 99, 1), false, None),
        (reading(100, 100, 2), true, Some(0.0)),
        (reading(7, 101, 3), false, None),
        (reading(9, 102, 4), true, Some(2000.0)),
    ] {
        let found = (rate.update(Some(reading)), rate.per_second);
        assert_eq!(found, (fresh, expected), "{reading:?}");
    }
}

#[test]
fn a_total_scales_each_step_by_its_own_share_and_is_unknown_before_the_first() {
    let mut total = Total::default();
    assert_eq!(total.update(reading(0, 0, 0)), Some(0));
    assert_eq!(total.update(reading(0, 5, 0)), None);
    assert_eq!(total.update(reading(100, 10, 1)), Some(1000));
    // Scaling the whole count would now give 121.
    assert_eq!(total.update(reading(110, 100, 91)), Some(1010));
    assert_eq!(total.update(reading(110, 105, 91)), Some(1010));
    assert_eq!(total.update(reading(120, 110, 96)), Some(1030));
}

#[test]
fn time_on_the_other_kind_of_core_is_not_made_up_for() {
    let thread = reading(300, 10, 3).beside(reading(70, 10, 7));
    assert_eq!(Total::default().update(thread), Some(370));
    let with_another = thread.plus(reading(0, 10, 0));
    assert_eq!(Total::default().update(with_another), Some(740));
}
