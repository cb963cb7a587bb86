//! A module's two bundles: the active one, and the one before it.
//!
//! ```text
//! active -> 7/bundle
//! 6/bundle/
//! 7/bundle/
//! 7/previous -> ../6/bundle
//! ```
//!
//! Each slot names its own predecessor, so renaming one link changes both roles at once. A slot
//! that neither link names is left over, and is removed.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use origami_policy::{Bundle, BundleError};

const ACTIVE: &str = "active";
const PREVIOUS: &str = "previous";
const BUNDLE: &str = "bundle";
/// Marks a folder as ours to remove slots from. Whoever uses or changes a slot locks it.
const LOCK: &str = "slots.lock";

/// The slots in one folder, locked against runs and other changes.
pub struct Slots {
    folder: PathBuf,
    _lock: File,
}

/// A checked bundle in a slot that is not active. Dropping it removes whatever is left over.
pub struct Candidate<'a> {
    slots: &'a Slots,
    slot: u64,
    bundle: Bundle,
}

/// Keeps the slots from changing for as long as it, or its process, lives.
pub struct InUse {
    _lock: File,
}

impl Slots {
    /// Where the packaged service looks.
    pub const DEFAULT_FOLDER: &str = "/var/lib/origami/bundles";

    /// Creates the folder if need be. Refuses while one of its bundles is in use.
    pub fn lock(folder: &Path) -> Result<Self, SlotError> {
        let failed = at(folder);
        fs::create_dir_all(folder).map_err(&failed)?;
        // SAFETY: `geteuid` has no preconditions and cannot fail.
        if fs::metadata(folder).map_err(&failed)?.uid() != unsafe { libc::geteuid() } {
            return Err(SlotError::Owner(folder.into()));
        }
        let path = folder.join(LOCK);
        if fs::read_dir(folder).map_err(&failed)?.next().is_some() && !path.exists() {
            return Err(SlotError::Foreign(folder.into()));
        }
        let lock = File::options().create(true).append(true).open(path).map_err(&failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder: folder.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(SlotError::InUse(folder.into())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    /// Call this before opening a bundle to run it. It waits for a change that is under way, and
    /// does nothing for a bundle that is not in a slot.
    pub fn hold(bundle: &Path) -> Result<Option<InUse>, SlotError> {
        let resolved = fs::canonicalize(bundle).ok();
        let folder = resolved.as_deref().and_then(|bundle| bundle.parent()?.parent());
        let Some(path) = folder.map(|folder| folder.join(LOCK)).filter(|path| path.exists()) else {
            return Ok(None);
        };
        let lock = File::open(&path).map_err(at(&path))?;
        lock.lock_shared().map_err(at(&path))?;
        Ok(Some(InUse { _lock: lock }))
    }

    /// The path that always leads to the active bundle.
    pub fn active(&self) -> PathBuf {
        self.folder.join(ACTIVE)
    }

    /// Copies a bundle into a new slot, and checks the copy.
    pub fn stage(&self, source: &Path) -> Result<Candidate<'_>, SlotError> {
        let original = Bundle::open(source)?;
        if original.manifest().timing_only {
            return Err(SlotError::TimingOnly);
        }
        self.sweep()?;
        let slot = self.kept().into_iter().flatten().max().unwrap_or(0) + 1;
        let mut candidate = Candidate { slots: self, slot, bundle: original };
        let copy = self.folder.join(bundle_path(slot));
        fs::create_dir_all(&copy).map_err(at(&copy))?;
        let names = candidate.bundle.manifest().files.keys().map(String::as_str);
        for name in names.chain([Bundle::MANIFEST]) {
            copy_durably(&source.join(name), &copy.join(name)).map_err(at(&copy.join(name)))?;
        }
        copy.ancestors().take(3).try_for_each(|folder| sync(folder).map_err(at(folder)))?;
        candidate.bundle = Bundle::open(&copy)?;
        Ok(candidate)
    }

    /// The bundle that was active before, checked again.
    pub fn previous(&self) -> Result<Candidate<'_>, SlotError> {
        let [_, Some(slot)] = self.kept() else {
            return Err(SlotError::NoPrevious(self.folder.clone()));
        };
        let bundle = Bundle::open(&self.folder.join(bundle_path(slot)))?;
        Ok(Candidate { slots: self, slot, bundle })
    }

    /// The active slot and the previous one.
    fn kept(&self) -> [Option<u64>; 2] {
        let active = linked_slot(&self.active());
        [active, active.and_then(|slot| linked_slot(&self.previous_link(slot)))]
    }

    fn previous_link(&self, slot: u64) -> PathBuf {
        self.folder.join(slot.to_string()).join(PREVIOUS)
    }

    fn sweep(&self) -> Result<(), SlotError> {
        let kept = self.kept();
        for entry in fs::read_dir(&self.folder).map_err(at(&self.folder))? {
            let path = entry.map_err(at(&self.folder))?.path();
            if slot_number(&path).is_some_and(|slot| !kept.contains(&Some(slot))) {
                fs::remove_dir_all(&path).map_err(at(&path))?;
            }
        }
        Ok(())
    }
}

impl Candidate<'_> {
    /// What would become active.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// Whether the active bundle is intact, and the same as this one.
    pub fn repeats_active(&self) -> bool {
        let manifest = |folder: &Path| fs::read(folder.join(Bundle::MANIFEST)).ok();
        let (own, active) = (self.slots.folder.join(bundle_path(self.slot)), self.slots.active());
        manifest(&own) == manifest(&active) && Bundle::open(&active).is_ok()
    }

    /// Makes it the active bundle, and the active one the previous, in one step.
    pub fn activate(self) -> Result<(), SlotError> {
        if let [Some(active), _] = self.slots.kept() {
            let link = self.slots.previous_link(self.slot);
            relink(&link, &Path::new("..").join(bundle_path(active))).map_err(at(&link))?;
        }
        let link = self.slots.active();
        relink(&link, &bundle_path(self.slot)).map_err(at(&link))
    }
}

impl Drop for Candidate<'_> {
    fn drop(&mut self) {
        // Leftovers only take space, and the next install tries again and reports.
        self.slots.sweep().ok();
    }
}

fn bundle_path(slot: u64) -> PathBuf {
    Path::new(&slot.to_string()).join(BUNDLE)
}

fn slot_number(folder: &Path) -> Option<u64> {
    folder.file_name()?.to_str()?.parse().ok()
}

fn linked_slot(link: &Path) -> Option<u64> {
    slot_number(fs::read_link(link).ok()?.parent()?)
}

fn copy_durably(from: &Path, to: &Path) -> io::Result<()> {
    let mut copy = File::create_new(to)?;
    io::copy(&mut File::open(from)?, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(0o444))?;
    copy.sync_all()
}

/// Points a link elsewhere, atomically and durably.
fn relink(link: &Path, target: &Path) -> io::Result<()> {
    let next = link.with_extension("next");
    match fs::remove_file(&next) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => symlink(target, &next)?,
    }
    fs::rename(&next, link)?;
    sync(link.parent().expect("a link is in a folder"))
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn at(path: &Path) -> impl Fn(io::Error) -> SlotError {
    move |cause| SlotError::Io { path: path.into(), cause }
}

/// Why the active bundle was not changed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SlotError {
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error("the bundle was exported from random weights, for timing only")]
    TimingOnly,
    #[error(
        "a robot is running from {}, or another install is under way; stop it first, as with \
         `systemctl stop origami`", .0.display()
    )]
    InUse(PathBuf),
    #[error(
        "{} is another user's; run this as that user, who needs the built engine, as with \
         `sudo -u origami`", .0.display()
    )]
    Owner(PathBuf),
    #[error("{} holds other files; bundle slots need a folder of their own", .0.display())]
    Foreign(PathBuf),
    #[error("{} holds no previous bundle", .0.display())]
    NoPrevious(PathBuf),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}
