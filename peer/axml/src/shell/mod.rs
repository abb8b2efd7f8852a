//! `axml shell`: queries typed one after another.

mod editing;
mod interrupt;
mod pager;

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use axml_engine::Request;
use axml_functions::output::Style;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use self::editing::Helper;
use self::interrupt::Interrupt;
use self::pager::Pager;
use crate::cli::request::{QueryOptions, read_text};
use crate::cli::{Outcome, Target, complain, table};
use crate::http::Failure;
use crate::http::client::{Call, Client};
use crate::http::routes::documents::Row;
use crate::http::routes::update::Updated;
use crate::local::load::{self, Kind};
use crate::local::network::LocalPeer;

const HELP: &str = "A query runs once it is whole; an empty line runs it as it is. Tab completes.
  :ls [GLOB]       list documents
  :use [NAME]      make a document the context, so that //title means something
  :output STYLE    plain, indented, xml, json, ndjson, csv, text or table
  :explain QUERY   run it, and show its plan
  :timing on|off   say how long each query took
  :pager on|off    page long answers with $PAGER
  :quit            as Ctrl-D does. Ctrl-C cancels a query";
const QUIT: &str = ":quit";
const COMMANDS: [&str; 8] = [":ls", ":use", ":output", ":explain", ":timing", ":pager", ":help", QUIT];

/// Type queries and updates, with completion, history and paging
///
/// With files, it loads them into a private peer that ends with the shell, and the files are never
/// changed. Without, it talks to a running peer.
#[derive(clap::Args)]
pub struct Shell {
    /// Files or folders to load; the first document is the context
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: QueryOptions,
}

/// What the commands of the shell change.
struct Session {
    dir: PathBuf,
    /// Every option of the next query.
    request: Request,
    style: Style,
    timing: bool,
    paging: bool,
}

impl Shell {
    pub fn run(self, target: &Target) -> Outcome {
        let mut request = self.options.request(String::new());
        if self.files.is_empty() {
            let dir = target.folder()?;
            Client::connect(&dir)?;
            return converse(dir, request);
        }
        let mut sources = Vec::new();
        for path in &self.files {
            sources.extend(load::find(path, None, Kind::of)?);
        }
        load::skip_unknown(&mut sources);
        let folder = tempfile::Builder::new().prefix("axml-shell-").tempdir()?;
        let peer = LocalPeer::private(folder.path(), "shell")?;
        crate::local::send::send(&peer.dir, &sources, &|call| call)?;
        let first = sources.into_iter().find(|source| source.kind == Kind::Document);
        request.context = request.context.or(first.map(|source| source.name));
        converse(peer.dir.clone(), request)
    }
}

fn converse(dir: PathBuf, request: Request) -> Outcome {
    let (typed, shown) = (io::stdin().is_terminal(), io::stdout().is_terminal());
    let style = if shown { Style::Indented } else { Style::Plain };
    let session = Session { dir, request, style, timing: typed, paging: typed && shown };
    if typed { prompt(&RefCell::new(session)) } else { run_script(session) }
}

fn prompt(session: &RefCell<Session>) -> Outcome {
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000)?.build();
    let mut editor: Editor<Helper, FileHistory> = Editor::with_config(config)?;
    editor.set_helper(Some(Helper(session)));
    // A history that cannot be read or saved is no reason to stop.
    let history = crate::local::home().ok().filter(|home| std::fs::create_dir_all(home).is_ok());
    let history = history.map(|home| home.join("shell-history"));
    let _ = history.as_ref().map(|path| editor.load_history(path));
    let interrupt = Interrupt::catch()?;
    eprintln!("axml {}. :help lists the commands.", env!("CARGO_PKG_VERSION"));
    loop {
        let prompt = format!("{}> ", session.borrow().request.context.as_deref().unwrap_or("axml"));
        match editor.readline(prompt.as_str()) {
            Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(error) => return Err(error.into()),
            Ok(text) if text.trim() == QUIT => return Ok(ExitCode::SUCCESS),
            Ok(text) => {
                editor.add_history_entry(text.trim())?;
                let _ = history.as_ref().map(|path| editor.append_history(path));
                session.borrow_mut().obey(text.trim(), &interrupt).unwrap_or_else(|error| complain(&error));
            }
        }
    }
}

/// The status says whether all of it succeeded.
fn run_script(mut session: Session) -> Outcome {
    let script = read_text(Path::new("-"))?;
    let (mut lines, mut status) = (script.lines(), ExitCode::SUCCESS);
    while let Some(first) = lines.next().filter(|line| line.trim() != QUIT) {
        let mut text = first.to_owned();
        while session.awaits_more(&text)
            && let Some(line) = lines.next()
        {
            text = text + "\n" + line;
        }
        if let Err(error) = session.obey(text.trim(), &Interrupt::default()) {
            complain(&error);
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn says_it_is_an_update(failure: &Failure) -> bool {
    failure.code == "XUST0001" && failure.message.starts_with("a query cannot change")
}

impl Session {
    fn asking(&self, query: &str) -> Request {
        Request { query: query.to_owned(), ..self.request.clone() }
    }

    fn awaits_more(&self, input: &str) -> bool {
        let query = input.strip_prefix(":explain").unwrap_or(input);
        !query.starts_with(':') && editing::is_unfinished(&self.asking(query))
    }

    fn obey(&mut self, text: &str, interrupt: &Interrupt) -> Result<()> {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let rest = rest.trim();
        let given = Some(rest).filter(|rest| !rest.is_empty());
        let switch = || match rest {
            "on" | "off" => Ok(rest == "on"),
            _ => Err(anyhow!("{word} takes on or off")),
        };
        match word {
            "" => {}
            ":help" => eprintln!("{HELP}"),
            ":use" => self.request.context = given.map(String::from),
            ":output" => self.style = rest.parse().map_err(|error| anyhow!("{error}"))?,
            ":timing" => self.timing = switch()?,
            ":pager" => self.paging = switch()?,
            ":ls" => {
                let rows: Vec<Row> =
                    Client::connect(&self.dir)?.fetch(Call::get("/docs").parameter("match", given))?;
                let cells = |row: Row| [format!("{}@{}", row.name, row.owner), table::size(row.bytes)];
                table::print(["NAME", "SIZE"], rows.into_iter().map(cells))?;
            }
            ":explain" => {
                self.show(Call::post("/explain").flag("analyze", true).json(&self.asking(rest)), interrupt)?
            }
            _ if word.starts_with(':') => bail!("there is no command {word}; :help lists them"),
            _ => self.evaluate(&self.asking(text), interrupt)?,
        }
        Ok(())
    }

    /// Only the peer can tell a query from an update, since that may depend on its modules.
    fn evaluate(&self, request: &Request, interrupt: &Interrupt) -> Result<()> {
        match self.show(Call::post("/query").parameter("output", Some(self.style)).json(request), interrupt) {
            Err(error) if error.downcast_ref().is_some_and(says_it_is_an_update) => {
                let call = Call::post("/update").json(request);
                let updated: Updated = interrupt.during(&self.dir, |client| client.fetch(call))?;
                crate::cli::update::report(&updated);
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn show(&self, call: Call, interrupt: &Interrupt) -> Result<()> {
        let (started, mut pager) = (Instant::now(), Pager::new(self.paging));
        let outcome = interrupt.during(&self.dir, |client| client.stream(call, &mut pager));
        let taken = started.elapsed().saturating_sub(pager.waited);
        if pager.finish() {
            return Ok(());
        }
        outcome?;
        if self.timing {
            writeln!(io::stderr(), "({taken:.1?})")?;
        }
        Ok(())
    }
}
