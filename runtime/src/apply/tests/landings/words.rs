//! All that people and models read of a landing.

use super::*;

#[test]
fn the_words_of_landings() {
    let mut team = team(true);
    let mut prompts = Vec::new();
    let mut hears = |team: &mut Team, agent: &str| prompts.push(team.agent(agent).prompt());

    let (root, _) = change(&mut team, "A protected lexer");
    hears(&mut team, "reviewer");
    hears(&mut team, "tests");
    team.agent("reviewer").judges("changes_requested");
    team.person("ana").replies(&root, "!status");
    team.agent("tests").judges("pass");
    for (name, answer) in [
        ("A conflicting lexer", "!approve"),
        ("A `lexer`", "!deny not today"),
        ("A protected one", "!approve"),
    ] {
        hears(&mut team, "lead");
        team.agent("lead").lands(name);
        if name.contains("conflicting") {
            team.branch.push_by_hand();
        }
        team.agent("reviewer").judges("pass");
        team.agent("tests").judges("pass");
        team.waits(MINUTE).person("ana").replies(&root, answer);
    }
    hears(&mut team, "lead");

    let posts = team.chat.posts().into_iter().filter(|post| post.thread.as_ref() == Some(&root));
    let posts = posts.filter(|post| !matches!(post.mark.kind, Kind::Answer | Kind::Message));
    let texts: Vec<_> = posts.map(|post| post.text).chain(prompts).collect();
    insta::assert_snapshot!(texts.join("\n\n────\n\n"));
}
