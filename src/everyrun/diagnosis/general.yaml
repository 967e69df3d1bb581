# The general profile. A key that another profile leaves out has the value given here.
name: general
errors:
  - '\A[\s\[(<*#]{0,3}(\w*error|\w*exception|fatal|failed|failure|invalid|unknown (tool|action|function))\b'
  - '\A[\s\[(<*#]{0,3}(permission denied|unauthori[sz]ed|forbidden|not found|timed out|no such)\b'
  - '"error": ?("[^"]|\{[^}]|true)'
  - '"(success|ok)": ?false'
  - '\A\{\s*"status": ?"?(error|fail|[45]\d\d\b)'
  - 'exit ?(code|status)(:| is)? ?[1-9]'
  - 'command not found'
crashes:
  - 'traceback \(most recent call last\)'
  - 'segmentation fault'
blocks:
  - 'content[ _](management policy|filter|policy)'
  - 'policy ?violation'
  - 'verify(ing)? (that )?you are (a )?(human|not a )'
  - 'are you a (ro)?bot'
  - 'captcha\b(?<!recaptcha)'
  - 'access (to this page has been |is )?denied'
  - 'you have been blocked'
  - 'unusual traffic'
  - '403 forbidden'
partial:
  - 'shows \d\d?% of'
  - 'showing (page )?\d+ ?((-|to) ?\d+ )?of \d'
  - '"(has_more|hasmore|truncated|incomplete_results)": ?true'
  - '"next_?(page|cursor|page_?token)": ?"[^"]'
  - 'truncated(\]|>|\.\.\.)'
stalls:
  - 'stuck\b(?<=(am|re|is|.m) stuck)'
  - 'stalled\b'
  - 'not making (any |forward )?progress'
  - 'going in circles'
  - '"is_progress_being_made": \{[^}]*"answer": false'
reads: [get*, list*, find*, search*, read*, look*, fetch*, query*, show*, view*, check*, describe*,
  calculate*, count*, think*, transfer_to_*]
writes: [add*, apply*, approve*, assign*, book*, cancel*, change*, charge*, close*, create*, delete*,
  disable*, edit*, enable*, exchange*, grant*, insert*, issue*, modify*, move*, pay*, place*, post*,
  refund*, remove*, reset*, return*, revoke*, save*, schedule*, send*, set*, submit*, transfer*,
  update*, write*]
boilerplate: []
mask: []
rubric:
  task: Did the agent do all that was asked, and nothing else?
  policy: Did it follow its instructions and its own plan?
  grounding: Is everything that it claimed or passed to a tool backed by what it had seen?
  recovery: Did it notice errors and respond to them sensibly?
