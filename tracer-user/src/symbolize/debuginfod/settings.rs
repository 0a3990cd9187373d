//! The variables that debuginfod's clients share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

/// elfutils waits 90 s for a server, and for ever for a download. Many users have servers set without knowing it.
const SILENCE_SECONDS: u64 = 30;
const WAIT_SECONDS: u64 = 120;
const MOST_BYTES: u64 = 2 << 30;

/// A limit that is `None` has been lifted.
#[derive(Clone)]
pub struct Settings {
    /// Each with a scheme, and without a slash at its end.
    pub urls: Vec<String>,
    /// The folders that can be the cache.
    pub caches: Vec<PathBuf>,
    pub most_silence: Option<Duration>,
    pub most_wait: Option<Duration>,
    pub most_bytes: Option<u64>,
}

impl Settings {
    /// `None` if no server is set.
    pub fn read(environment: &[(OsString, OsString)]) -> Result<Option<Self>> {
        let variable = |name: &str| environment.iter().find(|it| it.0 == name && !it.1.is_empty()).map(|it| &it.1);
        let urls = variable("DEBUGINFOD_URLS").map(|list| urls(&list.to_string_lossy())).unwrap_or_default();
        if urls.is_empty() {
            return Ok(None);
        }
        let limit = |name: &str, unit: &str, default: u64| -> Result<Option<u64>> {
            let Some(text) = variable(name) else { return Ok(Some(default)) };
            let number = text.to_str().and_then(|text| text.trim().parse::<i64>().ok());
            let number = number
                .with_context(|| format!("{name} is {text:?}; set it to a whole number of {unit}, or unset it"))?;
            Ok((number > 0).then(|| number.unsigned_abs()))
        };
        // A deadline must not overflow the clock.
        let seconds = |seconds: u64| Duration::from_secs(seconds.min(u32::MAX.into()));
        let home = variable("HOME").map_or("/".into(), PathBuf::from);
        let usual = variable("XDG_CACHE_HOME").map_or(home.join(".cache"), PathBuf::from).join("debuginfod_client");
        let chosen = variable("DEBUGINFOD_CACHE_PATH").map(|path| vec![path.into()]);
        Ok(Some(Self {
            urls,
            caches: chosen.unwrap_or(vec![home.join(".debuginfod_client_cache"), usual]),
            most_silence: limit("DEBUGINFOD_TIMEOUT", "seconds", SILENCE_SECONDS)?.map(seconds),
            most_wait: limit("DEBUGINFOD_MAXTIME", "seconds", WAIT_SECONDS)?.map(seconds),
            most_bytes: limit("DEBUGINFOD_MAXSIZE", "bytes", MOST_BYTES)?,
        }))
    }
}

/// Words such as `ima:enforcing` are about signatures, and name no server.
fn urls(list: &str) -> Vec<String> {
    let words = list.split_whitespace().filter(|word| !word.starts_with("ima:")).map(|word| word.trim_end_matches('/'));
    words.map(|word| if word.contains("://") { word.to_owned() } else { format!("http://{word}") }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<Settings>> {
        Settings::read(&Vec::from_iter(variables.iter().map(|&(name, value)| (name.into(), value.into()))))
    }

    #[test]
    fn the_variables_are_read_as_elfutils_reads_them() {
        let urls = ("DEBUGINFOD_URLS", "ima:enforcing https://a.test/  b.test:8002 ");
        let settings = read(&[urls, ("HOME", "/h"), ("XDG_CACHE_HOME", ""), ("DEBUGINFOD_TIMEOUT", "-1")]);
        let settings = settings.unwrap().unwrap();
        assert_eq!(settings.urls, ["https://a.test", "http://b.test:8002"]);
        assert_eq!(settings.caches, ["/h/.debuginfod_client_cache", "/h/.cache/debuginfod_client"].map(PathBuf::from));
        assert_eq!(settings.most_silence, None);
        let bad = ("DEBUGINFOD_MAXSIZE", "1G");
        assert!(read(&[urls, bad]).is_err_and(|error| error.to_string().contains("whole number of bytes")));
        assert!(read(&[("DEBUGINFOD_URLS", " "), bad]).unwrap().is_none());
    }
}
