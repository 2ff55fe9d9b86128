"""Texts with a made-up secret in them, and texts that only look as if they had one.

The keys are put together here, so that no scanner takes this file for a leak.
"""

RANDOM = "Zx81Qm4Lp0Vt7Yb2Nc5Rw9Kd3Hs6Jf1Ae8Ug"
KEY = "sk-" + "proj-" + RANDOM
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + RANDOM
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\nMIIE{RANDOM}\n{RANDOM}==\n"
PEM_END = "-----END RSA PRIVATE KEY-----"
PREFIXES = "sk_live_ rk_test_ ghp_ github_pat_ glpat- xoxb- hf_ npm_ xai- gsk_ whsec_ pypi-Ag AIza"

# The text with {} for the secret, the secret, and its kind.
CREDENTIALS = [
    ("Incorrect API key provided: {}.", KEY, "key"),
    ("用{}调用", KEY, "key"),
    ("b'line\\n{}'", KEY, "key"),
    ("a%20{} b", KEY, "key"),
    *(("use {} here", start + RANDOM, "key") for start in PREFIXES.split()),
    ("id {},", "AKIA" + "IOSFODNN7EXAMPLE", "key"),
    ("id {},", "ASIA" + "IOSFODNN7EXAMPLE", "key"),
    ("阿里云{}。", "LTAI" + RANDOM[:20], "key"),
    ("腾讯云{}。", "AKID" + RANDOM[:32], "key"),
    ("got {}.", "ya29." + RANDOM, "key"),
    ("got {}.", JWT, "token"),
    ("sent Bearer {} and failed", RANDOM, "token"),
    ("Authorization: {}\r\nHost: a", "Basic dXNlcjpwYXNz", "authorization"),
    ("curl -H 'X-Api-Key: {}' a", "abc123", "key"),
    ("Cookie: {}\nHost: a", "sid=1f3; theme=dark", "cookie"),
    ("Headers([(b'x-api-key', b'{}')])", RANDOM, "key"),
    ("key:\n{}\nthanks", PEM + PEM_END, "private_key"),
    ("cut short: {}", PEM, "private_key"),
    ("postgres://app:{}@db:5432/shop", "p@ss#w0rd", "password"),
    ("redis://:{}@cache", "letmein", "password"),
    ("GET https://a.cn/v1?access_token={}&page=2 failed", "abcdef", "token"),
    ("https://a.cn/map?key={}&city=北京", RANDOM, "key"),
    ("https://a.cn/f?X-Amz-Signature={}&x=1", RANDOM, "key"),
    ("next=a%3Fpassword%3D{}%26b%3D1", "hunter2", "password"),
    ("Server=db;Pwd={};Database=shop", "hunter2", "password"),
    ("Login(user='li', password='{}')", "correct horse", "password"),
    ("KeyError in {{'client_secret': '{}', 'n': 1}}", "it\\'s", "secret"),
    ('400: {{"apiKey": "{}", "n": 1}}', 'a\\"b', "key"),
    ('400: "{{\\"password\\": \\"{}\\"}}"', 'a\\\\\\"b\\\\\\\\', "password"),
    ('{{"user": "li", "password": "{}', "cut sho", "password"),
    ("export DB_PASSWORD={}", "letmein", "password"),
    ("db:\n  password: {}\n  port: 1", "letmein", "password"),
    ("mysql --password {} shop", "letmein", "password"),
    ("<password>{}</password>", "letmein", "password"),
    ("**Password:** {} (change it)", "hunter2", "password"),
    ("My password is {}, thanks", "hunter2", "password"),
    ("my API key is {}", "abc123def", "key"),
    ("os.environ['SLACK_TOKEN'] = '{}'", RANDOM, "token"),
    ("我的密码是{}，请帮我登录", "Abc@1234", "password"),
    ("支付密码：{}。", "884812", "password"),
    ("密码{}忘了", "abc12345", "password"),
    ("密钥为“{}”", "芝麻开门", "key"),
]

PERSONAL = [
    ("写信给{}谢谢", "li.lei+shop@example.com.cn", "email"),
    ("'hello\\n{}'", "li@example.com", "email"),
    ("?to={}&a=1", "li%40example.com", "email"),
    ("我的手机号是{}请回电", "13812345678", "phone"),
    ("电话{}。", "+86 138-1234-5678", "phone"),
    ("电话{}。", "１３８１２３４５６７８", "phone"),
    ("座机{}转1", "010-62345678", "phone"),
    ("call {}.", "(415) 555-2671", "phone"),
    ("call {}.", "+44 20 7946 0958", "phone"),
    ("身份证{}已核验", "11010519491231002X", "national_id"),
    ("身份证{}已核验", "440524198001010013", "national_id"),
    ("SSN {}.", "078-05-1120", "national_id"),
    ("卡号{}退款", "4111111111111111", "card"),
    ("card {} exp", "5555 5555 5555 4444", "card"),
    ("card {} exp", "3782-822463-10005", "card"),
    ("银联{}到账", "6205 5000 0000 0000 004", "card"),
]

HARMLESS = [
    "I need a password reset, my password is wrong and the token expired.",
    "Forgot password: click the link. The secret is patience.",
    "max_tokens=4096, input_tokens: 1200, token_count=12, first token: 350ms",
    "idempotency_key=Zx81Qm4Lp0Vt7Yb2Nc5Rw9Kd and cache key: 9f86d081884c7d659a2feaa0",
    "next_page_token=Zx81Qm4Lp0Vt7Yb2Nc5Rw9Kd&cursor=eyJpZCI6MTIzNDU2Nzg5MDEyMzQ1Njc4OTB9",
    "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b13812345678c15b0f00a08",
    "550e8400-e29b-41d4-a716-446655440000 call_Zx81Qm4Lp0Vt7Yb2Nc5Rw9Kd",
    "task-Zx81Qm4Lp0Vt7Yb2Nc5Rw9Kd risk-assessment-2026-final sk-learn-is-a-library-for-python",
    "Bearer authentication, the bearer of bad news, Authorization: Bearer <token>",
    "def login(password: str, api_key=None): connect(password=password, secret=os.environ['S'])",
    "api_key = settings.api_key; password = ${DB_PASSWORD}; PWD=/home/li",
    "required: ['password', 'username']",
    "http://localhost:8080/a?b=1 https://example.com:443?c=2 ssh://git@host/repo logo@2x.png",
    "The file starts with -----BEGIN PRIVATE KEY----- and is long.",
    "忘记密码怎么办？密码是8位数字，请重置密码。令牌已过期",
    "订单202611050900001234，时间戳1793869200000，金额0.13812345678，单号SO13812345678",
    "校验位错误的110105194912310021和4111111111111112，以及12812345678",
    "2026-11-05 09:00:00 +0800, 192.168.100.1000, version 1.13812345678",
]
