---
linger_state: ""
linger_user: ""
