//! Sleeping until the next tick.

pub use imp::Alarm;

/// A kernel timer, which wakes the thread once. tokio's wheel wakes it once for each level that a deadline passes.
#[cfg(target_os = "linux")]
mod imp {
    use std::os::fd::OwnedFd;
    use std::time::Duration;

    use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;
    use tokio::time::{Instant, sleep_until};

    pub struct Alarm(AsyncFd<OwnedFd>);

    impl Alarm {
        pub fn new() -> std::io::Result<Self> {
            let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
            Ok(Self(AsyncFd::with_interest(timer, Interest::READABLE)?))
        }

        pub async fn sleep_until(&mut self, time: Instant) {
            // A sleep that was cancelled can leave the timer readable, so waking proves nothing.
            while let Some(left) = time.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
                if self.sleep(left).await.is_none() {
                    return sleep_until(time).await;
                }
            }
        }

        async fn sleep(&mut self, length: Duration) -> Option<()> {
            let times = Itimerspec { it_value: length.try_into().ok()?, it_interval: Default::default() };
            timerfd_settime(self.0.get_ref(), TimerfdTimerFlags::empty(), &times).ok()?;
            self.0.readable().await.ok()?.clear_ready();
            Some(())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    pub struct Alarm;

    impl Alarm {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self)
        }

        pub async fn sleep_until(&mut self, time: tokio::time::Instant) {
            tokio::time::sleep_until(time).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;
    use tokio::time::{Instant, sleep};

    use super::Alarm;

    #[tokio::test]
    async fn a_cancelled_sleep_does_not_shorten_the_next() {
        let (mut alarm, step) = (Alarm::new().unwrap(), Duration::from_millis(10));
        for _ in 0..3 {
            alarm.sleep_until(Instant::now() + step).now_or_never();
            sleep(step * 2).await;
            let time = Instant::now() + step;
            alarm.sleep_until(time).await;
            assert!(Instant::now() >= time);
        }
    }
}
