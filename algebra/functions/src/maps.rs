//! The `map:` functions.

use axml_xdm::{Array, Atomic, AtomicType, Error, Item, Map, MapBuilder, Result, Sequence, quoted, recurse};

use crate::args::Args;
use crate::builtin::changing;
use crate::{Context, Declaration, declare, options, work};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    changing("map:merge($maps as map(*)*[, $options as map(*)]) as map(*)", merge),
    declare("map:size($map as map(*)) as xs:integer", |_, args| Ok(args.map(0).len().into())),
    declare("map:keys($map as map(*)) as xs:anyAtomicType*", |context, args| {
        work::collect(context, args.map(0).iter().map(|(key, _)| key.clone()))
    }),
    declare("map:contains($map as map(*), $key as xs:anyAtomicType) as xs:boolean", |_, args| {
        Ok(args.map(0).get(args.atomic(1)).is_some().into())
    }),
    declare("map:get($map as map(*), $key as xs:anyAtomicType) as item()*", |_, args| {
        Ok(args.map(0).get(args.atomic(1)).cloned().unwrap_or_default())
    }),
    declare("map:find($input as item()*, $key as xs:anyAtomicType) as array(*)", |context, args| {
        let mut found = Vec::new();
        find(context, &args[0], args.atomic(1), &mut found)?;
        Ok(Array::new(found).into())
    }),
    changing(
        "map:put($map as map(*), $key as xs:anyAtomicType, $value as item()*) as map(*)",
        |_, mut map, args| {
            if let Some(Item::Map(map)) = map.single_mut() {
                map.insert(args.atomic(1).clone(), args[2].clone());
            }
            Ok(map)
        },
    ),
    declare("map:entry($key as xs:anyAtomicType, $value as item()*) as map(*)", |_, args| {
        Ok(Map::from_iter([(args.atomic(0).clone(), args[1].clone())]).into())
    }),
    declare("map:remove($map as map(*), $keys as xs:anyAtomicType*) as map(*)", |context, args| {
        let mut map = args.map(0).clone();
        work::each_atomic(context, &args[1], |key| {
            map = map.remove(key);
            Ok(())
        })?;
        Ok(map.into())
    }),
    declare(
        "map:for-each($map as map(*), $action as function(xs:anyAtomicType, item()*) as item()*) as item()*",
        |context, args| {
            work::concat(
                context,
                args.map(0)
                    .iter()
                    .map(|(key, value)| args.item(1).call(&[key.clone().into(), value.clone()])),
            )
        },
    ),
];

fn find(context: &mut dyn Context, input: &Sequence, key: &Atomic, found: &mut Vec<Sequence>) -> Result<()> {
    context.tick(1)?;
    input.as_slice().unwrap_or_default().iter().try_for_each(|item| match item {
        Item::Array(array) => {
            recurse(|| array.iter().try_for_each(|member| find(context, member, key, found)))
        }
        Item::Map(map) => {
            found.extend(map.get(key).cloned());
            recurse(|| map.iter().try_for_each(|(_, value)| find(context, value, key, found)))
        }
        _ => Ok(()),
    })
}

/// What becomes of a key that two maps have.
#[derive(Clone, Copy)]
enum Duplicates {
    Reject,
    First,
    Last,
    Combine,
}

impl Duplicates {
    fn from_options(options: Option<&Map>) -> Result<Self> {
        let Some(value) = options::get(options, "duplicates", AtomicType::String)? else {
            return Ok(Self::First);
        };
        match value.to_str().as_str() {
            "reject" => Ok(Self::Reject),
            "use-first" | "use-any" => Ok(Self::First),
            "use-last" => Ok(Self::Last),
            "combine" => Ok(Self::Combine),
            other => {
                Err(Error::new("FOJS0005", format!("{} is not a way to treat duplicates", quoted(other)))
                    .with_hint("use reject, use-first, use-last, use-any or combine"))
            }
        }
    }

    fn settle(self, key: &Atomic, earlier: &mut Sequence, later: &Sequence) -> Result<()> {
        match self {
            Self::Reject => {
                return Err(Error::new(
                    "FOJS0003",
                    format!("two maps have the key {}", quoted(&key.to_str())),
                ));
            }
            Self::First => {}
            Self::Last => *earlier = later.clone(),
            Self::Combine => {
                axml_xdm::hold(earlier.len() + later.len())?;
                earlier.append(later.clone());
            }
        }
        Ok(())
    }
}

fn merge(context: &mut dyn Context, maps: Sequence, args: &[Sequence]) -> Result<Sequence> {
    let duplicates = Duplicates::from_options(args.optional_map(1))?;
    let as_map = |item| if let Item::Map(map) = item { Some(map) } else { None };
    let mut maps: Vec<Map> = maps.into_iter().filter_map(as_map).collect();
    let total: usize = maps.iter().map(Map::len).sum();
    // Adding a few entries to a large map, as a fold does at each step, must not copy it.
    if let Some(at) = maps.iter().position(|map| map.len() > 32 && map.len() > 8 * (total - map.len())) {
        let mut merged = maps.remove(at);
        let before = maps[..at].iter().rev().map(|map| (map, true));
        for (map, is_earlier) in before.chain(maps[at..].iter().map(|map| (map, false))) {
            for (key, value) in map.iter() {
                let settled = match merged.get(key) {
                    None => value.clone(),
                    Some(known) => {
                        let (mut earlier, later) =
                            if is_earlier { (value.clone(), known) } else { (known.clone(), value) };
                        duplicates.settle(key, &mut earlier, later)?;
                        earlier
                    }
                };
                merged.insert(key.clone(), settled);
            }
        }
        return Ok(merged.into());
    }
    let mut merged = MapBuilder::with_capacity(total.min(1 << 16));
    work::each(context, maps.iter().flat_map(Map::iter), |(key, value)| match merged.get_mut(key) {
        Some(earlier) => duplicates.settle(key, earlier, value),
        None => {
            merged.push(key.clone(), value.clone());
            Ok(())
        }
    })?;
    Ok(merged.finish().into())
}
