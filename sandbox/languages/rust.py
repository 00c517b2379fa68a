"""Rust. A test is compiled into the answer's program, as a module after the answer's own code."""

import re
import subprocess
from functools import partial

from mulligan.sandbox.languages.base import Language, Order, Program, sealed
from mulligan.sandbox.types import Job, Verdict

_BUILD = ["rustc", "-", "--edition=2021", "--crate-name=solution", "--cap-lints=allow", "-omain"]
_MAIN = re.compile(r"((?:^|[;}])[ \t]*(?:pub\s+)?fn\s+)main\b", re.M)
_ITEM = re.compile(
    r"^(?:#\[.*\]\s+)*(?:pub )?"
    r"(?:(?:const |async |unsafe )*fn|struct|enum|const|static(?: mut)?|type|trait) (\w+)",
    re.M,
)

# `use super::*` yields to every name defined here, so the answer's `main` and macros do too.
_HARNESS = """
mod mulligan_test {
    use super::*;
    fn same_kind<A, B>(left: &A, right: &B)
    where A: ::std::fmt::Debug + ?Sized, B: ::std::fmt::Debug + ?Sized {
        // A type of the answer's own could claim to equal anything: it must also look the same.
        let own = |name: &str| name.contains("solution::");
        if own(::std::any::type_name::<A>()) != own(::std::any::type_name::<B>()) {
            ::std::assert_eq!(::std::format!("{:?}", left), ::std::format!("{:?}", right));
        }
    }
    fn mulligan_got(source: &str, text: ::std::string::String) {
        let is_answers = source.starts_with("ENTRY_POINT") || source.starts_with("candidate");
        if is_answers && text != "()" && text != "None" {
            let _ = ::std::fs::write("SEAL.got", text);
        }
    }
    macro_rules! mulligan_eq {
        ($left:expr, $right:expr $(, $($rest:tt)*)?) => {
            match (&$left, &$right) {
                (left, right) => {
                    if !(*left == *right) {
                        mulligan_got(::std::stringify!($left), ::std::format!("{:?}", left));
                        ::std::panic!("expected {:?}, got {:?}", right, left);
                    }
                    same_kind(left, right);
                }
            }
        };
    }
    pub fn mulligan_run() -> bool {
        let passed = ::std::process::Termination::report(main());
        ::std::format!("{:?}", passed) == ::std::format!("{:?}", ::std::process::ExitCode::SUCCESS)
    }
"""
# The standard library seeds HashMap through this symbol, and lets a program supply it.
_FIXED_SEED = """
mod mulligan_seed {
    #[no_mangle]
    unsafe extern "C" fn getrandom(buffer: *mut u8, size: usize, _flags: u32) -> isize {
        ::std::ptr::write_bytes(buffer, 0, size);
        size as isize
    }
}
"""
_ENTRY = """}
fn main() {
    if mulligan_test::mulligan_run() { ::std::fs::write("SEAL", "").unwrap(); }
}
"""


def _with_prelude(job: Job, code: str) -> str:
    """The prompt's imports and helpers go last, and only where the answer has none of its own."""
    imports = re.findall(r"^use [^;]+;", job.prelude, re.M)
    starts = [match.start() for match in _ITEM.finditer(job.prelude)]
    items = (
        job.prelude[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)
    )
    own = set(_ITEM.findall(code))
    helpers = [item for item in items if _ITEM.findall(item)[0] not in own]
    public = " ".join(f"pub {each}" for each in imports)
    return "\n".join(
        [code, f"mod prelude {{ {public} }} use self::prelude::*;", *helpers, _FIXED_SEED]
    )


def _whole_program(job: Job) -> Program:
    return Program(run=["./main"], build=[*_BUILD, "-O"], source=_with_prelude(job, job.code))


def _test_program(job: Job, test: str, seal: str) -> Program:
    answer = _with_prelude(job, _MAIN.sub(r"\1answers_main", job.code))
    test = re.sub(r"(?<![\w:])assert_eq!", "mulligan_eq!", test)
    test = re.sub(r"(?<![\w:])(assert|assert_ne|panic|vec|matches)!", r"::std::\1!", test)
    if not _MAIN.search(test):
        test = f"fn main() {{ {test}\n; }}"
    harness = _HARNESS.replace("SEAL", seal).replace("ENTRY_POINT", job.entry_point or "candidate")
    # Without -O, as in MultiPL-E: arithmetic that overflows then panics.
    return Program(
        run=["./main"],
        build=_BUILD,
        source=f"{answer}{harness}{test}\n{_ENTRY.replace('SEAL', seal)}",
        test_starts_at=answer.count("\n") + 1,
    )


def _orders(job: Job, *_: object) -> list[Order]:
    return [sealed(partial(_test_program, job, str(test)), True) for test in job.tests]


def _locate() -> str | None:
    """Past rustup's launcher, which needs the user's home folder."""
    try:
        root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return f"{root.strip()}/bin/rustc"


LANGUAGE = Language(
    name="rust",
    title="Rust",
    labels=("rust", "rs"),
    image="rust:1-bookworm",
    tool="rustc",
    locate=_locate,
    is_compiled=True,
    definition=r"^(?:pub +)?(?:(?:const +|async +)*fn +NAME *[(<]|(?:struct|enum) +NAME\b)",
    assertion="assert_eq!(CALL, VALUE);",
    empty_function=None,
    whole_program=_whole_program,
    orders=_orders,
    symptoms=((r"panicked at(?s:.*)(expected .*, got|assertion)", Verdict.WRONG),),
)
